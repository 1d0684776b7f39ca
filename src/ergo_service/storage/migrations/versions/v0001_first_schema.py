"""The first schema."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, String, Text
from sqlalchemy.dialects.mysql import LONGBLOB, MEDIUMTEXT

from ergo_service.storage.migrations.running import add_index, add_table

revision = "0001"
down_revision = None

Bytes = LargeBinary().with_variant(LONGBLOB(), "mysql")
Words = Text().with_variant(MEDIUMTEXT(), "mysql")
Counter = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    add_table(
        "sessions",
        Column("id", String(64), primary_key=True),
        Column("owner", String(64), nullable=False),
        Column("header", Bytes, nullable=False),
        Column("workspace", String(255), nullable=False),
        Column("name", String(255), nullable=False),
        Column("title", String(255), nullable=False),
        Column("agent", String(128), nullable=False),
        Column("status", String(16)),
        Column("run_id", String(64)),
        Column("seq", BigInteger, nullable=False),
        Column("token", BigInteger, nullable=False),
        Column("lease_until", Double),
        Column("due", Double),
        Column("created", Double, nullable=False),
        Column("updated", Double, nullable=False),
    )
    add_index("sessions_by_age", "sessions", "updated", "id")
    add_index("sessions_by_owner", "sessions", "owner", "updated", "id")
    add_index("sessions_due", "sessions", "due")

    add_table(
        "entries",
        Column("session_id", String(64), primary_key=True),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
        Column("body", Bytes, nullable=False),
    )

    add_table(
        "relay",
        Column("number", Counter, primary_key=True),
        Column("session_id", String(64), nullable=False),
        Column("token", BigInteger, nullable=False),
        Column("body", Bytes),
        Column("created", Double, nullable=False),
        sqlite_autoincrement=True,
    )
    add_index("relay_by_session", "relay", "session_id", "number")

    add_table(
        "inbox",
        Column("number", Counter, primary_key=True),
        Column("session_id", String(64), nullable=False),
        Column("id", String(64), nullable=False),
        Column("body", Bytes, nullable=False),
    )
    add_index("inbox_by_session", "inbox", "session_id", "number")

    add_table(
        "runs",
        Column("number", Counter, primary_key=True),
        Column("id", String(64), nullable=False),
        Column("session_id", String(64), nullable=False),
        Column("owner", String(64), nullable=False),
        Column("idempotency", String(64)),
        Column("fingerprint", String(64)),
        Column("agent", String(128), nullable=False),
        Column("title", String(255), nullable=False),
        Column("job", Bytes, nullable=False),
        Column("notes", Bytes, nullable=False),
        Column("hooks", String(1024), nullable=False),
        Column("status", String(16), nullable=False),
        Column("ending", Bytes),
        Column("first_seq", BigInteger),
        Column("wake", Double),
        Column("claims", Integer, nullable=False),
        Column("cancel", Boolean, nullable=False),
        Column("mode", String(32)),
        Column("budget", Bytes),
        Column("created", Double, nullable=False),
        Column("updated", Double, nullable=False),
    )
    add_index("runs_by_id", "runs", "id", unique=True)
    add_index("runs_by_key", "runs", "idempotency", unique=True)
    add_index("runs_by_owner", "runs", "owner", "number")
    add_index("runs_by_session", "runs", "session_id", "status", "number")
    add_index("runs_by_status", "runs", "status", "owner", "number")

    add_table(
        "approvals",
        Column("number", Counter, primary_key=True),
        Column("id", String(128), nullable=False),
        Column("session_id", String(64), nullable=False),
        Column("run_id", String(64), nullable=False),
        Column("owner", String(64), nullable=False),
        Column("body", Bytes, nullable=False),
        Column("state", String(16), nullable=False),
        Column("decision", Bytes),
        Column("decided", Double),
        Column("created", Double, nullable=False),
    )
    add_index("approvals_by_id", "approvals", "id", unique=True)
    add_index("approvals_by_session", "approvals", "session_id", "state")
    add_index("approvals_by_state", "approvals", "state", "owner", "number")

    add_table(
        "attachments",
        Column("id", String(64), primary_key=True),
        Column("owner", String(64), nullable=False),
        Column("name", String(255), nullable=False),
        Column("media_type", String(128), nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("created", Double, nullable=False),
        Column("data", Bytes, nullable=False),
    )
    add_index("attachments_by_owner", "attachments", "owner", "created", "size")

    add_table(
        "attached",
        Column("attachment_id", String(64), primary_key=True),
        Column("run_id", String(64), primary_key=True),
        Column("session_id", String(64), nullable=False),
    )
    add_index("attached_by_session", "attached", "session_id")

    add_table(
        "sayings",
        Column("session_id", String(64), primary_key=True),
        Column("seq", BigInteger, primary_key=True, autoincrement=False),
        Column("words", Words, nullable=False),
    )

    add_table(
        "proposals",
        Column("number", Counter, primary_key=True),
        Column("id", String(128), nullable=False),
        Column("session_id", String(64), nullable=False),
        Column("run_id", String(64), nullable=False),
        Column("owner", String(64), nullable=False),
        Column("body", Bytes, nullable=False),
        Column("applier", String(64)),
        Column("created", Double, nullable=False),
    )
    add_index("proposals_by_id", "proposals", "id", unique=True)
    add_index("proposals_by_owner", "proposals", "owner", "number")
    add_index("proposals_by_session", "proposals", "session_id")

    add_table(
        "outbox",
        Column("number", Counter, primary_key=True),
        Column("id", String(64), nullable=False),
        Column("hook", String(64), nullable=False),
        Column("run_id", String(64), nullable=False),
        Column("session_id", String(64), nullable=False),
        Column("kind", String(64), nullable=False),
        Column("body", Bytes, nullable=False),
        Column("state", String(16), nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("due", Double, nullable=False),
        Column("error", String(255)),
        Column("created", Double, nullable=False),
    )
    add_index("outbox_by_id", "outbox", "id", unique=True)
    add_index("outbox_by_run", "outbox", "run_id", "hook", "number")
    add_index("outbox_by_state", "outbox", "state", "number")
    add_index("outbox_due", "outbox", "hook", "state", "due")

    add_table(
        "workspaces",
        Column("id", String(64), primary_key=True),
        Column("path", Bytes, nullable=False),
        Column("mark", String(128), nullable=False),
        Column("updated", Double, nullable=False),
    )

    add_table(
        "deployment",
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("id", String(64), nullable=False),
    )

    add_table(
        "tokens",
        Column("name", String(64), primary_key=True),
        Column("kind", String(16), nullable=False),
        Column("digest", String(64), nullable=False),
        Column("caller", String(64), nullable=False),
        Column("scopes", String(64), nullable=False),
        Column("created", Double, nullable=False),
        Column("expires", Double),
        Column("revoked", Double),
    )
    add_index("tokens_by_digest", "tokens", "digest", unique=True)

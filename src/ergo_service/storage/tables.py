"""The schema. `entries` is the only record of a conversation; what else tells of one is an index.

Times are seconds since 1970. Whoever changes a session's rows locks its row in `sessions` first.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)
from sqlalchemy.dialects.mysql import LONGBLOB, MEDIUMTEXT

metadata = MetaData()

# JSON is kept as bytes: PostgreSQL's text can't hold NUL, and nothing is encoded twice.
Bytes = LargeBinary().with_variant(LONGBLOB(), "mysql")
Id, Name, Word, Line = String(64), String(128), String(16), String(255)


def _table(name: str, *parts: Any, **more: Any) -> Table:
    return Table(
        name, metadata, *parts, **more, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin"
    )


def _required(name: str, kind: Any, **more: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **more)


def _counter() -> Column[Any]:
    return Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


sessions = _table(
    "sessions",
    Column("id", Id, primary_key=True),
    _required("owner", Id),
    _required("header", Bytes),
    _required("workspace", Line),  # as the caller named it; the header has the path
    _required("name", Line),
    _required("title", Line),
    _required("agent", Name),
    Column("status", Word),
    Column("run_id", Id),  # the run that the log ends in
    _required("seq", BigInteger),
    _required("token", BigInteger),
    Column("lease_until", Double),  # by the database's clock
    Column("due", Double),  # when a worker is needed
    _required("created", Double),
    _required("updated", Double),
    Index("sessions_by_owner", "owner", "updated", "id"),
    Index("sessions_by_age", "updated", "id"),
    Index("sessions_due", "due"),
)

entries = _table(
    "entries",
    Column("session_id", Id, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    _required("body", Bytes),
)

relay = _table(
    "relay",  # deltas on their way to another process, kept for seconds
    _counter(),
    _required("session_id", Id),
    _required("token", BigInteger),  # of the worker's lease
    Column("body", Bytes),  # a row without one asks the worker for them
    _required("created", Double),
    Index("relay_by_session", "session_id", "number"),
    sqlite_autoincrement=True,  # readers keep their place by number, so none may come twice
)

inbox = _table(
    "inbox",
    _counter(),
    _required("session_id", Id),
    _required("id", Id),
    _required("body", Bytes),
    Index("inbox_by_session", "session_id", "number"),
)

runs = _table(
    "runs",
    _counter(),
    _required("id", Id),
    _required("session_id", Id),
    _required("owner", Id),
    Column("idempotency", Id),  # a digest of the owner and the key
    Column("fingerprint", Id),  # a digest of the request that came with that key
    _required("agent", Name),
    _required("title", Line),
    _required("job", Bytes),
    _required("notes", Bytes),
    _required("hooks", String(1024)),
    _required("status", Word),
    Column("ending", Bytes),
    Column("first_seq", BigInteger),
    Column("wake", Double),  # of a throttled run
    _required("claims", Integer),  # since it last came to rest
    _required("cancel", Boolean),
    Column("mode", String(32)),  # as last asked for
    Column("budget", Bytes),  # for its next resumption
    _required("created", Double),
    _required("updated", Double),
    Index("runs_by_id", "id", unique=True),
    Index("runs_by_key", "idempotency", unique=True),
    Index("runs_by_session", "session_id", "status", "number"),
    Index("runs_by_owner", "owner", "number"),
    Index("runs_by_status", "status", "owner", "number"),
)

approvals = _table(
    "approvals",
    _counter(),
    _required("id", Name),
    _required("session_id", Id),
    _required("run_id", Id),
    _required("owner", Id),
    _required("body", Bytes),
    _required("state", Word),  # open, decided (but not yet in the log), settled or void
    Column("decision", Bytes),
    Column("decided", Double),
    _required("created", Double),
    Index("approvals_by_id", "id", unique=True),
    Index("approvals_by_session", "session_id", "state"),
    Index("approvals_by_state", "state", "owner", "number"),
)

attachments = _table(
    "attachments",
    Column("id", Id, primary_key=True),
    _required("owner", Id),
    _required("name", Line),
    _required("media_type", Name),
    _required("size", BigInteger),
    _required("created", Double),
    _required("data", Bytes),
    Index("attachments_by_owner", "owner", "created", "size"),  # the quota reads no rows
)

attached = _table(
    "attached",
    Column("attachment_id", Id, primary_key=True),
    Column("run_id", Id, primary_key=True),
    _required("session_id", Id),
    Index("attached_by_session", "session_id"),
)

sayings = _table(
    "sayings",
    Column("session_id", Id, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    _required("words", Text().with_variant(MEDIUMTEXT(), "mysql")),  # folded for searching
)

proposals = _table(
    "proposals",
    _counter(),
    _required("id", Name),
    _required("session_id", Id),
    _required("run_id", Id),
    _required("owner", Id),
    _required("body", Bytes),
    Column("applier", Id),  # the run that was last queued to apply it
    _required("created", Double),
    Index("proposals_by_id", "id", unique=True),
    Index("proposals_by_session", "session_id"),
    Index("proposals_by_owner", "owner", "number"),
)

outbox = _table(
    "outbox",
    _counter(),
    _required("id", Id),
    _required("hook", Id),
    _required("run_id", Id),
    _required("session_id", Id),
    _required("kind", Id),
    _required("body", Bytes),
    _required("state", Word),  # pending, waiting or dead: a delivered one is deleted
    _required("attempts", Integer),
    _required("due", Double),
    Column("error", Line),
    _required("created", Double),
    Index("outbox_by_id", "id", unique=True),
    Index("outbox_by_run", "run_id", "hook", "number"),
    Index("outbox_due", "hook", "state", "due"),
    Index("outbox_by_state", "state", "number"),
)

workspaces = _table(
    "workspaces",
    Column("id", Id, primary_key=True),  # a digest of the path
    _required("path", Bytes),
    _required("mark", Name),  # what the folder must show, on whichever machine
    _required("updated", Double),
)

deployment = _table(
    "deployment",
    Column("number", Integer, primary_key=True, autoincrement=False),  # 1: it has one row
    _required("id", Id),
)

tokens = _table(
    "tokens",
    Column("name", Id, primary_key=True),
    _required("kind", Word),  # named, first (the operator's), browser or code
    _required("digest", Id),
    _required("caller", Id),
    _required("scopes", Id),
    _required("created", Double),
    Column("expires", Double),
    Column("revoked", Double),
    Index("tokens_by_digest", "digest", unique=True),
)

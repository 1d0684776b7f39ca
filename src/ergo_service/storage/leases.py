"""Who may write to a session: whoever has its current token. A lease that isn't renewed lapses."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, or_, select, update

from ergo_runtime.errors import ErgoError
from ergo_runtime.sessions.store import Lease, busy, fenced_off, unknown_session

from .engines import Clock
from .tables import inbox, sessions

LEASE_SECONDS = 8

_LOCK = (
    select(
        *sessions.c["id", "owner", "seq", "token", "lease_until", "due", "run_id"],
        exists().where(inbox.c.session_id == sessions.c.id).label("has_mail"),
        Clock().label("now"),
    )
    .where(sessions.c.id.in_(bindparam("keys", expanding=True)))
    .order_by(sessions.c.id)
    .with_for_update(of=sessions)
)
IS_FREE = or_(sessions.c.lease_until.is_(None), sessions.c.lease_until < Clock())
UPDATE_SESSION = update(sessions).where(sessions.c.id == bindparam("key"))


def lock(db: Connection, session_ids: Iterable[str]) -> dict[str, Row[Any]]:
    return {row.id: row for row in db.execute(_LOCK, {"keys": list(session_ids)})}


def is_leased(row: Row[Any]) -> bool:
    return row.lease_until is not None and bool(row.lease_until > row.now)


def holds(row: Row[Any] | None, lease: Lease) -> bool:
    """A lease that has lapsed still holds, until another is taken."""
    return row is not None and row.token == lease.token and row.lease_until is not None


def take(db: Connection, session_ids: list[str]) -> list[Lease | ErgoError]:
    return take_locked(db, lock(db, session_ids), session_ids)


def take_locked(
    db: Connection, rows: dict[str, Row[Any]], session_ids: list[str]
) -> list[Lease | ErgoError]:
    outcomes: list[Lease | ErgoError] = []
    changes: dict[str, dict[str, Any]] = {}
    for key in session_ids:
        if (row := rows.get(key)) is None:
            outcomes.append(unknown_session(key))
        elif is_leased(row) or key in changes:
            outcomes.append(busy(key))
        else:
            token, until = row.token + 1, row.now + LEASE_SECONDS
            changes[key] = {"key": key, "token": token, "lease_until": until}
            outcomes.append(Lease(key, token))
    if changes:
        db.execute(UPDATE_SESSION, list(changes.values()))
    return outcomes


def renew(db: Connection, leases: list[Lease]) -> list[ErgoError | None]:
    rows = _set_ends(db, leases, LEASE_SECONDS)
    return [None if holds(rows.get(one.session_id), one) else fenced_off(one) for one in leases]


def give_back(db: Connection, leases: list[Lease]) -> list[float | None]:
    """For each, when its session next needs a worker."""
    rows = _set_ends(db, leases, None)
    return [row.due if (row := rows.get(lease.session_id)) else None for lease in leases]


def _set_ends(db: Connection, leases: list[Lease], seconds: float | None) -> dict[str, Row[Any]]:
    rows = lock(db, (lease.session_id for lease in leases))
    held = [rows[one.session_id] for one in leases if holds(rows.get(one.session_id), one)]
    if held:
        ends = [{"key": row.id, "lease_until": seconds and row.now + seconds} for row in held]
        db.execute(UPDATE_SESSION, ends)
    return rows

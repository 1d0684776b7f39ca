"""A worker takes a session's lease and its next run in one step, so no run starts twice."""

import time
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, or_, select

from ergo_runtime.errors import ErgoError
from ergo_runtime.events import Decision
from ergo_runtime.sessions.entries import Header
from ergo_runtime.sessions.store import Lease

from ..records import ACTIVE, Ending, RunStatus
from . import approvals, leases, runs
from .engines import Clock
from .tables import runs as run_table
from .tables import sessions

_ACTIVE = (
    select(run_table, sessions.c.header)
    .join(sessions, sessions.c.id == run_table.c.session_id)
    .where(run_table.c.id.in_(bindparam("keys", expanding=True)))
)
_QUEUES = (
    select(run_table.c.session_id, run_table.c.id)
    .where(run_table.c.session_id.in_(bindparam("keys", expanding=True)))
    .where(run_table.c.status.in_(ACTIVE))
    .order_by(run_table.c.number.desc())
)


class Claim(NamedTuple):
    lease: Lease
    header: Header
    session: Row[Any]
    run: Row[Any]
    """As it was before this claim."""
    decisions: dict[str, Decision]


def claim(db: Connection, session_ids: list[str]) -> list[Claim | float | None]:
    """Where there is nothing to take now: when to try again, or None if no run needs a worker."""
    rows, now = leases.lock(db, session_ids), time.time()
    outcomes: dict[str, Claim | float | None] = {key: row.due for key, row in rows.items()}
    due = [key for key, row in rows.items() if row.due is not None and row.due <= now]
    taken = {}
    for key, lease in zip(due, leases.take_locked(db, rows, due), strict=True):
        if isinstance(lease, ErgoError):
            outcomes[key] = now + min(1, rows[key].lease_until - rows[key].now)
        else:
            taken[key] = lease
    if taken:
        heads = dict(db.execute(_QUEUES, {"keys": list(taken)}).all())
        found = db.execute(_ACTIVE, {"keys": list(heads.values())}).all()
        running = {"status": "running", "ending": None, "wake": None}
        db.execute(
            runs.UPDATE_RUN, [{"key": r.id, "claims": r.claims + 1, **running} for r in found]
        )
        for run in found:
            key, header = run.session_id, msgspec.json.decode(run.header, type=Header)
            decisions = {}
            if run.first_seq:
                decisions = approvals.decisions(db, key)
                runs.schedule(db, key, None)
            outcomes[key] = Claim(taken[key], header, rows[key], run, decisions)
    # Of two who ask for one session, the first gets it.
    return [outcomes.pop(key, now + 1 if key in rows else None) for key in session_ids]


def give_up(db: Connection, claimed: Claim, status: RunStatus, ending: Ending | None) -> None:
    """For a run that the worker can't begin or go on with. The log stays as it is."""
    key, run_id = claimed.lease.session_id, claimed.run.id
    if not leases.holds(leases.lock(db, [key]).get(key), claimed.lease):
        return
    if (run := runs.find(db, run_id)) and run.status == "running":
        runs.move(db, run, status, ending)


def unattended(db: Connection, before: float, limit: int) -> list[str]:
    """Sessions that have needed a worker since before then, and have none."""
    free = or_(sessions.c.lease_until.is_(None), sessions.c.lease_until < Clock())
    query = select(sessions.c.id).where(sessions.c.due <= before, free).order_by(sessions.c.due)
    return list(db.scalars(query.limit(limit)))


def orders(db: Connection) -> list[Row[Any]]:
    """The running runs that were asked to stop, or to change their mode."""
    asked = or_(run_table.c.cancel, run_table.c.mode.is_not(None))
    query = select(*run_table.c["id", "session_id", "cancel", "mode"])
    return list(db.execute(query.where(run_table.c.status == "running", asked)))

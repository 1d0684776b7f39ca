"""A worker takes a session's lease and its next run in one step, so no run starts twice."""

import time
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, func, or_, select

from ergo_runtime.errors import ErgoError
from ergo_runtime.events import Decision
from ergo_runtime.sessions.entries import Header
from ergo_runtime.sessions.store import Lease

from ..errors import NotFound
from ..records import ACTIVE, Ending, RunStatus
from . import approvals, leases, runs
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


def claim(db: Connection, session_ids: list[str]) -> list[Claim | float | NotFound | None]:
    """Where there is nothing to take now: when to try again, or None if no run needs a worker."""
    rows, now = leases.lock(db, session_ids), time.time()
    outcomes: dict[str, Claim | float | None] = {key: row.due for key, row in rows.items()}
    due = [key for key, row in rows.items() if row.due is not None and row.due <= now]
    taken = {}
    for key, lease in zip(due, leases.take_locked(db, rows, due), strict=True):
        if isinstance(lease, ErgoError):
            # A worker says itself when it is done. Any other holder is brief, and tells nobody.
            left, head = rows[key].lease_until - rows[key].now, runs.head(db, key)
            outcomes[key] = now + (left if head and head.status == "running" else min(1, left))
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
    return [
        outcomes.pop(key, now + 1) if key in rows else NotFound("session", key)
        for key in session_ids
    ]


def give_up(db: Connection, claimed: Claim, status: RunStatus, ending: Ending | None) -> bool:
    """For a run that the worker can't begin or go on with. False if it is another's by now."""
    if not (run := _still_claimed(db, claimed)):
        return False
    if status == "failed" and run.first_seq:  # it keeps its work, and can be resumed
        status = "stopped"
    if status == "stopped" and run.cancel and not claimed.run.cancel:  # which came meanwhile
        runs.move(db, run, "queued", claims=0)
    else:
        runs.move(db, run, status, ending)
    return True


def put_back(db: Connection, claimed: Claim, seconds: float, counts: bool) -> None:
    """For another worker, after a while. Nothing has happened that a webhook should tell."""
    if run := _still_claimed(db, claimed):
        wake = time.time() + seconds if seconds else None
        back = {"status": "queued", "wake": wake, "claims": claimed.run.claims + counts}
        db.execute(runs.UPDATE_RUN, {"key": run.id, **back})
        runs.schedule(db, run.session_id, None)


def is_ours(db: Connection, claimed: Claim) -> bool:
    lease = select(*sessions.c["token", "lease_until"]).where(sessions.c.id == claimed.header.id)
    return leases.holds(db.execute(lease).first(), claimed.lease)


def _still_claimed(db: Connection, claimed: Claim) -> Row[Any] | None:
    key = claimed.lease.session_id
    if not leases.holds(leases.lock(db, [key]).get(key), claimed.lease):
        return None
    run = runs.find(db, claimed.run.id)
    return run if run and run.status == "running" else None


def unattended(db: Connection, before: float, limit: int) -> dict[str, str]:
    """Sessions that have needed a worker since before then, and have none, with their owners.

    Each caller's first comes before any caller's second.
    """
    turn = func.row_number().over(partition_by=sessions.c.owner, order_by=sessions.c.due)
    query = select(*sessions.c["id", "owner"]).where(sessions.c.due <= before, leases.IS_FREE)
    return dict(db.execute(query.order_by(turn, sessions.c.due).limit(limit)).all())


def orders(db: Connection) -> list[Row[Any]]:
    """The running runs that were asked to stop, or to change their mode."""
    asked = or_(run_table.c.cancel, run_table.c.mode.is_not(None))
    query = select(*run_table.c["id", "cancel", "mode"])
    return list(db.execute(query.where(run_table.c.status == "running", asked)))

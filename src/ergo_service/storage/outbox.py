"""Webhook messages, written in the transaction of the change that they tell of.

A run's messages for one hook form a line. Only the first is `pending` (or `dead`), and the rest
are `waiting`. Whoever lengthens or shortens a line has locked its session's row.
"""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, Select, bindparam, delete, insert, select, update

from ..records import moment
from . import leases
from .engines import Clock
from .tables import outbox

State = Literal["pending", "waiting", "dead"]

SHOWN = [column for column in outbox.c if column.name != "body"]
_ADD = insert(outbox).values(due=Clock())
_UPDATE = update(outbox).where(outbox.c.number == bindparam("key"))
_FIRST = (
    select(outbox.c.number, outbox.c.state)
    .where(outbox.c.run_id == bindparam("run"), outbox.c.hook == bindparam("name"))
    .order_by(outbox.c.number)
    .limit(1)
)


class Claimed(NamedTuple):
    id: str
    run_id: str
    session_id: str
    body: bytes
    attempts: int
    """With this one."""
    until: float
    """It is also the claim's token."""


class Outcome(NamedTuple):
    message: Claimed
    error: str
    wait: float | None
    """Seconds until the next attempt. None makes it a dead letter."""


def announce(db: Connection, run: Row[Any], kind: str, data: object) -> None:
    if not run.hooks:
        return
    now = time.time()
    body = msgspec.json.encode({"type": kind, "timestamp": moment(now), "data": data})
    shared = {"run_id": run.id, "session_id": run.session_id, "kind": kind, "body": body}
    for hook in run.hooks.split():
        state = (
            "waiting" if db.execute(_FIRST, {"run": run.id, "name": hook}).first() else "pending"
        )
        own = {"id": f"msg_{os.urandom(12).hex()}", "hook": hook, "state": state}
        db.execute(_ADD, {**own, **shared, "attempts": 0, "created": now})


def is_due(db: Connection, hook: str) -> bool:
    return db.execute(_due(hook, _now(db)).limit(1)).first() is not None


def claim(db: Connection, hook: str, most: int, seconds: float) -> list[Claimed]:
    """No other sender takes them for that long."""
    now = _now(db)
    numbers = db.scalars(_due(hook, now).limit(most).with_for_update(skip_locked=True)).all()
    if not numbers:
        return []
    chosen, until = outbox.c.number.in_(numbers), round(now + seconds, 3)
    db.execute(update(outbox).where(chosen).values(due=until, attempts=outbox.c.attempts + 1))
    query = select(*outbox.c["id", "run_id", "session_id", "body", "attempts", "due"])
    return [Claimed(*row) for row in db.execute(query.where(chosen))]


def settle(db: Connection, outcomes: list[Outcome]) -> list[None]:
    """A success counts however late it comes, but a failure only while its claim is the last."""
    if delivered := [outcome.message.id for outcome in outcomes if not outcome.error]:
        remove(db, delivered)
    for message, error, wait in (outcome for outcome in outcomes if outcome.error):
        is_orphan = wait is None and not leases.lock(db, [message.session_id])
        ours = update(outbox).where(outbox.c.id == message.id, outbox.c.due == message.until)
        state = "dead" if wait is None else "pending"
        db.execute(ours.values(state=state, error=error, due=_now(db) + (wait or 0)))
        if is_orphan:  # nothing of a deleted session is kept for good
            drop_dead(db, message.session_id)
    return [None] * len(outcomes)


def remove(db: Connection, keys: Sequence[str]) -> int:
    """The next of each line moves up. Gives how many there were."""
    rows = db.execute(select(*SHOWN).where(outbox.c.id.in_(keys))).all()
    if rows:
        leases.lock(db, {row.session_id for row in rows})
        db.execute(delete(outbox).where(outbox.c.id.in_(keys)))
    for run_id, hook in {(row.run_id, row.hook) for row in rows}:
        # It waits for another who removes from this line: a deleted session has no row to lock.
        first = db.execute(_FIRST.with_for_update(), {"run": run_id, "name": hook}).first()
        if first and first.state == "waiting":
            db.execute(_UPDATE, {"key": first.number, "state": "pending"})
    return len(rows)


def revive(db: Connection, keys: Sequence[str]) -> int:
    """Those that are dead begin again. Gives how many they were."""
    dead = update(outbox).where(outbox.c.id.in_(keys), outbox.c.state == "dead")
    return db.execute(dead.values(state="pending", attempts=0, due=_now(db))).rowcount


def _due(hook: str, now: float) -> Select[Any]:
    due = outbox.c.hook == hook, outbox.c.state == "pending", outbox.c.due <= now
    return select(outbox.c.number).where(*due).order_by(outbox.c.due)


def _now(db: Connection) -> float:
    """As a value, since PostgreSQL uses no index to compare with its clock."""
    return db.scalars(select(Clock())).one()


def drop_dead(db: Connection, session_id: str) -> None:
    """With those that wait behind them. The session's other messages are still delivered."""
    dead = select(outbox.c.run_id, outbox.c.hook).filter_by(state="dead", session_id=session_id)
    for run_id, hook in db.execute(dead).all():
        db.execute(delete(outbox).filter_by(run_id=run_id, hook=hook))

"""What waits, over all instances. Each query reads only the rows that wait, through an index."""

import time
from typing import NamedTuple

from sqlalchemy import Column, Connection, func, select

from ..records import ACTIVE
from .leases import IS_FREE
from .tables import outbox, runs, sessions


class Backlog(NamedTuple):
    runs: dict[str, int]
    sessions: int
    """Those that are due, and have no worker."""
    seconds: float
    """Since the first of them fell due."""
    webhooks: dict[str, int]


def backlog(db: Connection) -> Backlog:
    now, due = time.time(), sessions.c.due
    count, first = db.execute(select(func.count(), func.min(due)).where(due <= now, IS_FREE)).one()
    return Backlog(
        _counts(db, runs.c.status, ACTIVE),
        count,
        now - (first or now),
        _counts(db, outbox.c.state, ("pending", "waiting", "dead")),
    )


def _counts(db: Connection, column: Column[str], values: tuple[str, ...]) -> dict[str, int]:
    query = select(column, func.count()).where(column.in_(values)).group_by(column)
    return dict.fromkeys(values, 0) | dict(db.execute(query).all())

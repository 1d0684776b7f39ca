"""What waits, over all instances. Each query reads only the rows that wait, through an index."""

import time
from typing import NamedTuple

from sqlalchemy import Column, Connection, func, or_, select

from ..records import ACTIVE
from .engines import Clock
from .tables import outbox, runs, sessions


class Backlog(NamedTuple):
    runs: dict[str, int]
    sessions: int
    """Those that are due, and have no worker."""
    seconds: float
    """Since the first of them fell due."""
    webhooks: dict[str, int]


def backlog(db: Connection) -> Backlog:
    now, lease = time.time(), sessions.c.lease_until
    unattended = sessions.c.due <= now, or_(lease.is_(None), lease < Clock())
    count, first = db.execute(
        select(func.count(), func.min(sessions.c.due)).where(*unattended)
    ).one()
    return Backlog(
        _counts(db, runs.c.status, ACTIVE),
        count,
        now - (first or now),
        _counts(db, outbox.c.state, ("pending", "waiting", "dead")),
    )


def _counts(db: Connection, column: Column[str], values: tuple[str, ...]) -> dict[str, int]:
    query = select(column, func.count()).where(column.in_(values)).group_by(column)
    return dict.fromkeys(values, 0) | dict(db.execute(query).all())

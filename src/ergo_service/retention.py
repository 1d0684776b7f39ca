"""Deleting what has been idle for `--keep-days`. Any number of instances may do it at once."""

import asyncio
import logging
import time
from functools import partial

from sqlalchemy import ColumnElement, Connection, delete, exists, or_, select

from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.errors import ErgoError

from .config import Config
from .deleting import delete_session
from .records import ACTIVE
from .storage.database import Database
from .storage.leases import IS_FREE
from .storage.tables import attached, attachments, runs, sessions
from .work.workspaces import checkpoints_folder

_DAY, _HOUR = 86_400, 3600
_BATCH = 20
"""Small, since runs' appends wait behind each transaction."""

log = logging.getLogger("ergo.retention")


async def keep_tidy(database: Database, config: Config, days: float) -> None:
    """Never returns."""
    checkpoints = Checkpoints(checkpoints_folder(config))
    while True:
        try:
            deleted = await _sweep(database, checkpoints, time.time() - days * _DAY)
        except ErgoError as error:
            log.warning("Retention has stopped until its next round: %s", error)
        else:
            if any(deleted.values()):
                log.info("Deleted what was past retention", extra=deleted)
        await asyncio.sleep(max(1, min(_HOUR, days * _DAY)))


async def _sweep(database: Database, checkpoints: Checkpoints, cutoff: float) -> dict[str, int]:
    return {
        "sessions": await _delete_sessions(database, checkpoints, cutoff),
        "attachments": await _delete_attachments(database, cutoff),
    }


def _idle(cutoff: float) -> ColumnElement[bool]:
    # A run that the service stopped, and not a limit, was never brought to rest: it awaits a human.
    stranded = (sessions.c.status == "stopped") & (runs.c.status == "stopped") & (runs.c.claims > 0)
    alive = or_(runs.c.status.in_(ACTIVE), stranded, runs.c.updated >= cutoff)
    is_in_use = exists().where(runs.c.session_id == sessions.c.id, alive)
    return (sessions.c.updated < cutoff) & IS_FREE & ~is_in_use


async def _delete_sessions(database: Database, checkpoints: Checkpoints, cutoff: float) -> int:
    query, count = select(sessions.c.id).where(_idle(cutoff)).limit(_BATCH), 0
    while keys := await database.read(lambda db: db.scalars(query).all()):
        for key in keys:
            still_idle = partial(_is_idle, key=key, cutoff=cutoff)
            count += await delete_session(database, checkpoints, key, still_idle)
    return count


def _is_idle(db: Connection, key: str, cutoff: float) -> bool:
    return bool(db.scalar(select(sessions.c.id).where(sessions.c.id == key, _idle(cutoff))))


async def _delete_attachments(database: Database, cutoff: float) -> int:
    """Those that no run has used. The others go with their last session."""
    unused = ~exists().where(attached.c.attachment_id == attachments.c.id)
    query = select(attachments.c.id).where(attachments.c.created < cutoff, unused).limit(_BATCH)

    def remove(db: Connection) -> int:
        keys = db.scalars(query.with_for_update(of=attachments)).all()
        return db.execute(delete(attachments).where(attachments.c.id.in_(keys), unused)).rowcount

    count = 0
    while await database.read(lambda db: db.scalar(query)):
        count += await database.write(remove)
    return count

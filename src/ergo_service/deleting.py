"""Deleting a session with all that is kept for it, at a caller's word or for its age."""

import logging
from collections.abc import Callable

from sqlalchemy import Connection

from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import ErgoError
from ergo_runtime.sessions.jsonl import parse_entry
from ergo_runtime.sessions.manage import saved_outputs
from ergo_runtime.tools.shell_output import forget_saved

from .storage import leases, logs
from .storage.database import Database

log = logging.getLogger("ergo.service")


async def delete_session(
    database: Database, checkpoints: Checkpoints, key: str, may_go: Callable[[Connection], bool]
) -> bool:
    """`may_go` is asked under the session's lock. Files go last: if it stays, so does its undo."""

    def remove(db: Connection) -> bool:
        if goes := bool(leases.lock(db, [key])) and may_go(db):
            logs.remove(db, key)
        return goes

    saved = await database.read(lambda db: _saved_outputs(db, key))
    if not await database.write(remove):
        return False
    try:
        await in_thread(lambda: _forget_files(checkpoints, key, saved))
    except (ErgoError, OSError) as error:  # they expire by themselves
        log.warning("Checkpoints were left: %s", error, extra={"session_id": key})
    return True


def _saved_outputs(db: Connection, key: str) -> list[str]:
    bodies = (body for body in logs.bodies(db, key) if b'"saved"' in body)
    return list(saved_outputs(map(parse_entry, bodies)))


def _forget_files(checkpoints: Checkpoints, key: str, saved: list[str]) -> None:
    for path in saved:
        forget_saved(path)
    checkpoints.forget(key)

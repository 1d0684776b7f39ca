"""Holding a session between its runs, in order to change it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import Connection

from ergo_runtime.errors import SessionBusy
from ergo_runtime.sessions.store import Lease

from .errors import Conflict, NotFound
from .service import Service
from .storage import leases, runs

_PATIENCE_SECONDS = 3


def refuse_if_active(db: Connection, session_id: str, *, may_be_paused: bool = False) -> None:
    if (run := runs.head(db, session_id)) and not (may_be_paused and run.status == "paused"):
        cause = f"Run {run.id} of this session is {run.status}."
        raise Conflict(cause, "Wait for its end, or cancel it.", code="run-active")


@asynccontextmanager
async def idle(
    service: Service, session_id: str, *, may_be_paused: bool = False
) -> AsyncIterator[Lease]:
    """The core gets this lease when it asks for one. A run that comes meanwhile waits its turn."""

    def take(db: Connection) -> tuple[Lease, str]:
        if not (rows := leases.lock(db, [session_id])):
            raise NotFound("session", session_id)
        refuse_if_active(db, session_id, may_be_paused=may_be_paused)
        (lease,) = leases.take_locked(db, rows, [session_id])
        if not isinstance(lease, Lease):
            raise lease
        return lease, rows[session_id].owner

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            asked_at, (lease, owner) = time.time(), await service.database.write(take)
            break
        except SessionBusy:  # a run that has just ended has yet to give its lease back
            if time.monotonic() > deadline:
                cause = "Another request is changing this session."
                raise Conflict(cause, "Try again shortly.", code="busy", retry_after=2) from None
            await asyncio.sleep(0.05)
    service.store.holds.keep(lease, asked_at).borrowers.add(asyncio.current_task())
    try:
        yield lease
    finally:
        if await service.store.holds.give_back(lease) is not None:
            await service.queue.wake(session_id, owner)

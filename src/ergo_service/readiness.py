"""Whether this process can do its work just now."""

import asyncio
import logging
import time
from collections.abc import Awaitable

from sqlalchemy import select

from .storage.database import Database
from .storage.tables import sessions
from .work.queue import Queue

PATIENCE_SECONDS = 2
_FRESH_SECONDS = 1

log = logging.getLogger("ergo.service")


class Readiness:
    """Anyone may ask, so askers share one look a second, and causes go only to the log."""

    def __init__(self, database: Database, queue: Queue) -> None:
        self._database, self._queue = database, queue
        self._working = {"database": True, "queue": True}
        self._looking = asyncio.Lock()
        self._stale_at = 0.0

    async def failing(self) -> list[str]:
        async with self._looking:
            if time.monotonic() >= self._stale_at:
                reading = self._database.read(lambda db: db.scalar(select(sessions.c.id).limit(1)))
                checks = self._check("database", reading), self._check("queue", self._queue.check())
                await asyncio.gather(*checks)
                self._stale_at = time.monotonic() + _FRESH_SECONDS
        return [name for name, works in self._working.items() if not works]

    async def _check(self, name: str, probe: Awaitable[object]) -> None:
        try:
            await asyncio.wait_for(probe, PATIENCE_SECONDS)
        except Exception as error:
            if self._working[name]:
                log.warning("The %s is not ready: %s", name, str(error) or "it doesn't answer.")
            self._working[name] = False
        else:
            if not self._working[name]:
                log.info("The %s is ready again.", name)
            self._working[name] = True

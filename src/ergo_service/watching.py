"""Waiting for a run to come to rest, whichever process advances it."""

import asyncio
import time

from .callers import Caller
from .records import RunInfo
from .storage import runs, steering
from .storage.database import Database

_POLL_SECONDS = 0.5
"""For what other processes commit. This one's commits wake a waiter at once."""


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self.closing = False
        database.listeners.append(self._notify)

    async def run(self, run_id: str, caller: Caller) -> RunInfo:
        row = await self._database.read(lambda db: steering.visible(db, run_id, caller))
        return runs.info_of(row._mapping)

    async def at_rest(self, run: RunInfo, caller: Caller, seconds: float) -> RunInfo:
        """Once it has ended or waits for a human; else as it is when the time is up."""
        deadline, changed = time.monotonic() + seconds, asyncio.Event()
        waiters = self._waiters.setdefault(run.session_id, set())
        waiters.add(changed)
        try:
            while True:
                changed.clear()
                run, left = await self.run(run.id, caller), deadline - time.monotonic()
                if (
                    left <= 0
                    or self.closing
                    or run.status not in ("queued", "running", "throttled")
                ):
                    return run
                timer = asyncio.get_running_loop().call_later(min(left, _POLL_SECONDS), changed.set)
                await changed.wait()
                timer.cancel()
        finally:
            waiters.discard(changed)
            if not waiters:
                del self._waiters[run.session_id]

    def _notify(self, session_ids: set[str]) -> None:
        for session_id in session_ids:
            for waiter in self._waiters.get(session_id, ()):
                waiter.set()

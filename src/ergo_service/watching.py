"""Waiting for runs to come to rest, whichever process advances them, with one query for all."""

import asyncio
from contextlib import suppress

from sqlalchemy import Connection, bindparam, select

from ergo_runtime.errors import StoreError

from .callers import Caller
from .errors import NotFound
from .records import UNDER_WAY, RunInfo
from .storage import runs, steering
from .storage.database import Database
from .storage.tables import runs as table
from .streams.hub import POLL_SECONDS, SECONDS_PER_KEY
from .streams.polling import by_keys

_NAMED = table.c.id.in_(bindparam("keys", expanding=True))
_STATUSES = select(table.c.id, table.c.status).where(_NAMED)
_ROWS = select(*runs.SHOWN).where(_NAMED)

_Waiter = asyncio.Future[RunInfo | None]
"""Gets None if it should look for itself."""


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: dict[str, dict[_Waiter, str]] = {}
        """By session, each with its run's id."""
        self._stale: set[str] = set()
        self._stirred = asyncio.Event()
        self._closed = False
        database.listeners.append(self._notice)

    def close(self) -> None:
        """From now on nobody waits."""
        self._closed = True
        for waiters in self._waiters.values():
            for waiter in waiters:
                _answer(waiter, None)

    async def run(self, run_id: str, caller: Caller) -> RunInfo:
        row = await self._database.read(lambda db: steering.visible(db, run_id, caller))
        return runs.info_of(row._mapping)

    async def at_rest(self, run: RunInfo, caller: Caller, seconds: float) -> RunInfo:
        """Once it has ended or waits for a human; else as it is when the time is up."""
        if not caller.sees(run.caller):
            raise NotFound("run", run.id)
        if self._closed or run.status not in UNDER_WAY:
            return await self.run(run.id, caller)
        loop = asyncio.get_running_loop()
        waiter: _Waiter = loop.create_future()
        waiters = self._waiters.setdefault(run.session_id, {})
        waiters[waiter] = run.id
        self._notice({run.session_id})
        timer = loop.call_later(seconds, _answer, waiter, None)
        try:
            return await waiter or await self.run(run.id, caller)
        finally:
            timer.cancel()
            del waiters[waiter]
            if not waiters:
                del self._waiters[run.session_id]

    async def serve(self) -> None:
        """Until it is cancelled."""
        await asyncio.gather(self._poll(), self._tick())

    def _notice(self, session_ids: set[str]) -> None:
        if watched := session_ids & self._waiters.keys():
            self._stale |= watched
            self._stirred.set()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(max(POLL_SECONDS, SECONDS_PER_KEY * len(self._waiters)))
            self._notice(set(self._waiters))

    async def _poll(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            stale, self._stale = self._stale, set()
            with suppress(StoreError):  # the next tick tries again
                await self._look({w: k for s in stale for w, k in self._waiters.get(s, {}).items()})

    async def _look(self, waiters: dict[_Waiter, str]) -> None:
        keys = set(waiters.values())
        found = await self._database.read(lambda db: _resting(db, keys)) if keys else {}
        for waiter, key in waiters.items():
            if key in found:
                _answer(waiter, found[key])


def _resting(db: Connection, keys: set[str]) -> dict[str, RunInfo | None]:
    """None for a run that has been deleted."""
    working = {row.id for row in by_keys(db, _STATUSES, list(keys)) if row.status in UNDER_WAY}
    found: dict[str, RunInfo | None] = dict.fromkeys(keys - working)
    for row in by_keys(db, _ROWS, list(found)):
        found[row.id] = runs.info_of(row._mapping)
        if row.status in UNDER_WAY:  # it has gone on since
            del found[row.id]
    return found


def _answer(waiter: _Waiter, run: RunInfo | None) -> None:
    if not waiter.done():
        waiter.set_result(run)

"""The queue for many machines: telling Temporal which sessions need a worker."""

import asyncio
import logging
import time
from contextlib import suppress

from temporalio.service import RPCError

from ergo_runtime.concurrency import together
from ergo_runtime.errors import StoreError

from ..config import Config
from ..errors import Unavailable
from ..storage import claiming
from ..storage.database import Database
from .temporal_link import Link
from .temporal_worker import TemporalWorker
from .worker import Worker

_SENDERS = 8
_SWEEP_SECONDS = 2
_OVERDUE_SECONDS = 4
_REMINDERS = (200, 10)
"""How many sessions one sweep may wake, and the seconds before it may wake one of them again."""
_REMINDERS_IN_BACKLOG = (10, 600)
"""Most overdue sessions are then only waiting for their turn."""
_COMPLAINT_SECONDS = 60
_FLUSH_SECONDS = 2
_NEVER_SERVED = (
    "No `ergo serve --temporal` has used this worker's database, so it gets no runs."
    " Give it the same --database as the service."
)

log = logging.getLogger("ergo.queue")


class TemporalQueue:
    def __init__(
        self, link: Link, config: Config, database: Database, worker: Worker | None, *, serves: bool
    ) -> None:
        self._link, self._config, self._database, self._serves = link, config, database, serves
        self._worker = worker and TemporalWorker(link, config, worker, self.wake)
        self._unsent: asyncio.Queue[str] = asyncio.Queue(config.max_queue)
        self._queued: set[str] = set()
        self._reminded: dict[str, float] = {}
        self._complained: dict[str, float] = {}

    async def wake(self, session_id: str, caller: str = "") -> None:
        """No request waits for Temporal. What is dropped here, a sweep finds."""
        if session_id not in self._queued and not self._unsent.full():
            self._queued.add(session_id)
            self._unsent.put_nowait(session_id)

    async def serve(self) -> None:
        await self._join()
        log.info("joined Temporal", extra={"task_queue": self._link.task_queue})
        chores = [self._send() for _ in range(_SENDERS)]
        chores += [self._sweep()] if self._serves else []
        await together([*chores, self._worker.serve()] if self._worker else chores)

    async def drain(self) -> None:
        if self._worker:
            await self._worker.drain()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._unsent.join(), _FLUSH_SECONDS)

    async def check(self) -> None:
        """An instance that serves can take runs without Temporal, and so is ready without it."""
        if not self._serves:
            if not self._link.task_queue:
                raise Unavailable(_NEVER_SERVED, code="temporal")
            await self._link.check()

    async def _join(self) -> None:
        while True:
            with suppress(StoreError):
                if await self._link.join(self._database, may_found=self._serves):
                    return
                self._complain(_NEVER_SERVED)
            await asyncio.sleep(1)

    async def _send(self) -> None:
        while True:
            # It may be woken again from here on: this signal could come before that change.
            self._queued.remove(session_id := await self._unsent.get())
            try:
                await self._link.signal(session_id)
            except Exception as error:
                self._reminded.pop(session_id, None)
                self._complain("Runs are delayed, since Temporal is not available: %s", error)
            finally:
                self._unsent.task_done()

    async def _sweep(self) -> None:
        """For wake-ups that were lost: in a crash, an outage, or with Temporal's data."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with suppress(StoreError, RPCError):
                await self._remind()

    async def _remind(self) -> None:
        before, limit = time.time() - _OVERDUE_SECONDS, self._config.max_queue
        overdue = await self._database.read(lambda db: claiming.unattended(db, before, limit))
        last = self._reminded = {k: self._reminded[k] for k in overdue if k in self._reminded}
        if not overdue or not self._unsent.empty():
            return
        backlog, workers = await self._link.load()
        if not workers:
            text = (
                "Runs are waiting, and no worker polls the task queue %s. Start `ergo worker` with"
                " this service's database, namespace and task queue."
            )
            self._complain(text, self._link.task_queue)
        most, pause = _REMINDERS_IN_BACKLOG if backlog else _REMINDERS
        now = time.monotonic()
        for key in [key for key in overdue if key not in last or now - last[key] > pause][:most]:
            last[key] = now
            await self.wake(key)

    def _complain(self, text: str, *details: object) -> None:
        if self._complained.get(text, 0) <= (now := time.monotonic()):
            self._complained[text] = now + _COMPLAINT_SECONDS
            log.warning(text, *details)

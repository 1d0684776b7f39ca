"""How a session that needs a worker gets one: the contract, and the queue for one machine."""

import asyncio
import time
from contextlib import suppress
from typing import Protocol

from sqlalchemy import Connection

from ergo_runtime.errors import StoreError

from ..errors import NotFound
from ..storage import claiming
from ..storage.database import Database
from .worker import Worker, report_fault

_SWEEP_SECONDS = 0.5


class Queue(Protocol):
    """The database says what is due, so a wake-up that is lost only delays a run."""

    async def wake(self, session_id: str) -> None:
        """Comes after the change has committed. It never raises."""
        ...

    async def serve(self) -> None:
        """Until it is cancelled."""
        ...

    async def drain(self) -> None: ...

    async def check(self) -> None:
        """Raises unless it is ready."""
        ...


class LocalQueue:
    def __init__(self, database: Database, worker: Worker, concurrency: int, grace: float) -> None:
        self._database, self._worker = database, worker
        self._concurrency, self._grace = concurrency, grace
        self._waiting: dict[str, None] = {}
        self._advancing: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        """While they were being advanced."""

    async def wake(self, session_id: str) -> None:
        if session_id in self._advancing:
            self._woken.add(session_id)
        else:
            self._waiting[session_id] = None
            self._fill()

    async def serve(self) -> None:
        """Finds the runs whose wait is over, and those whose worker has died."""
        while True:
            with suppress(StoreError):
                due = await self._database.read(self._unattended)
                self._waiting |= dict.fromkeys(key for key in due if key not in self._advancing)
                self._fill()
            await asyncio.sleep(_SWEEP_SECONDS)

    async def drain(self) -> None:
        await self._worker.drain(self._grace)

    async def check(self) -> None:
        pass

    def _unattended(self, db: Connection) -> list[str]:
        return claiming.unattended(db, time.time(), self._concurrency * 2)

    def _fill(self) -> None:
        while self._waiting and len(self._advancing) < self._concurrency:
            if self._worker.draining:
                return
            del self._waiting[key := next(iter(self._waiting))]
            self._advancing[key] = asyncio.create_task(self._advance(key))

    async def _advance(self, session_id: str) -> None:
        wait = None
        try:
            wait = await self._worker.advance(session_id)
        except NotFound:
            pass  # it was deleted
        except Exception as error:
            report_fault(session_id, error)
        finally:
            del self._advancing[session_id]
        if wait == 0 or session_id in self._woken:
            self._woken.discard(session_id)
            self._waiting[session_id] = None
        self._fill()

"""How a session that needs a worker gets one: the contract, and the queue for one machine."""

import asyncio
import time
from collections import Counter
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

    async def wake(self, session_id: str, caller: str) -> None:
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
    """A free place goes to the caller who has the fewest, and among those to each in turn."""

    def __init__(self, database: Database, worker: Worker, concurrency: int, grace: float) -> None:
        self._database, self._worker = database, worker
        self._concurrency, self._grace = concurrency, grace
        self._waiting: dict[str, dict[str, None]] = {}
        """Each caller's sessions. Whoever was served last is last."""
        self._places = Counter[str]()
        self._advancing: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        """While they were being advanced."""

    async def wake(self, session_id: str, caller: str) -> None:
        if session_id in self._advancing:
            self._woken.add(session_id)
        else:
            self._add(session_id, caller)
            self._fill()

    async def serve(self) -> None:
        """Finds the runs whose wait is over, and those whose worker has died."""
        while True:
            with suppress(StoreError):
                due = await self._database.read(self._unattended)
                for key, caller in due.items():
                    if key not in self._advancing:
                        self._add(key, caller)
                self._fill()
            await asyncio.sleep(_SWEEP_SECONDS)

    async def drain(self) -> None:
        await self._worker.drain(self._grace)

    async def check(self) -> None:
        pass

    def _unattended(self, db: Connection) -> dict[str, str]:
        return claiming.unattended(db, time.time(), self._concurrency * 2)

    def _add(self, session_id: str, caller: str) -> None:
        self._waiting.setdefault(caller, {})[session_id] = None

    def _fill(self) -> None:
        while self._waiting and len(self._advancing) < self._concurrency:
            if self._worker.draining:
                return
            own = self._waiting.pop(caller := min(self._waiting, key=self._places.__getitem__))
            del own[key := next(iter(own))]
            if own:
                self._waiting[caller] = own
            self._places[caller] += 1
            self._advancing[key] = asyncio.create_task(self._advance(key, caller))

    async def _advance(self, session_id: str, caller: str) -> None:
        wait = None
        try:
            wait = await self._worker.advance(session_id)
        except NotFound:
            pass  # it was deleted
        except Exception as error:
            report_fault(session_id, error)
        finally:
            del self._advancing[session_id]
            self._places[caller] -= 1
        if wait == 0 or session_id in self._woken:
            self._woken.discard(session_id)
            self._add(session_id, caller)
        self._fill()

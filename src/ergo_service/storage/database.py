"""Reads on a few threads, and writes on one, which commits all that is waiting as one group."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from ergo_runtime.errors import StoreError

from ..errors import Unavailable
from .engines import IDLE_SECONDS, READERS, database_url, reading_engine, writing_engine

T = TypeVar("T")
R = TypeVar("R")
Handler = Callable[[Connection, list[T]], Sequence[R | Exception]]
"""Does the same job for many items. An exception that it returns refuses that item alone."""

_LARGEST_GROUP = 500
_PATIENT_SECONDS, _HASTY_SECONDS = 60, 2


@dataclass(slots=True, eq=False)
class _Write:
    handler: Handler[Any, Any]
    item: Any
    patient: bool
    deadline: float
    done: asyncio.Future[Any]
    outcome: Any = None


def touch(db: Connection, session_id: str) -> None:
    """Once this transaction has committed, tell this process's listeners of the session."""
    db.info["touched"].add(session_id)


class Database:
    """A write's function may be rolled back and called again, so it changes nothing else."""

    def __init__(self, url: str | Path) -> None:
        self.url = database_url(url)
        self.kind = self.url.get_backend_name()
        self.listeners: list[Callable[[set[str]], None]] = []
        self._reading, self._writing = reading_engine(self.url), writing_engine(self.url)
        self._readers = ThreadPoolExecutor(READERS, "ergo-reader")
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._connection: Connection | None = None
        self._writer = Thread(target=self._serve, name="ergo-writer", daemon=True)
        self._writer.start()

    async def read(self, query: Callable[[Connection], R]) -> R:
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, query)

    def write(self, change: Callable[[Connection], R], patient: bool = False) -> asyncio.Future[R]:
        """Done once it is durable. If it raises, none of it stays. Cancelling doesn't stop it.

        A `patient` write sits out an outage, and must be safe to repeat after it has committed.
        """
        return self.batch(lambda db, _: [change(db)], None, patient)

    def batch(self, handler: Handler[T, R], item: T, patient: bool = False) -> asyncio.Future[R]:
        """Like `write`, for an item that shares its statements with the group's others."""
        deadline = time.monotonic() + (_PATIENT_SECONDS if patient else _HASTY_SECONDS)
        done: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.put(_Write(handler, item, patient, deadline, done))
        return done

    async def aclose(self) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._writer.join, 5)
        self._readers.shutdown(wait=False)
        self._reading.dispose()

    def _read(self, query: Callable[[Connection], R], again: bool = True) -> R:
        try:
            with self._reading.connect() as db:
                return query(db)
        except DBAPIError as error:
            if again and error.connection_invalidated:  # as after the server's restart
                return self._read(query, again=False)
            raise _explained(error) from None

    def _serve(self) -> None:
        waiting: list[_Write] = []
        closing = False
        while waiting or not closing:
            with suppress(Empty):
                while len(waiting) < _LARGEST_GROUP:
                    if write := self._queue.get(not (waiting or closing), IDLE_SECONDS - 1):
                        waiting.append(write)
                    else:
                        closing = True
            if not waiting:
                self._disconnect()  # before the server does
            elif waiting := self._settle(waiting):
                time.sleep(0.1)
        self._disconnect()

    def _settle(self, group: list[_Write]) -> list[_Write]:
        """Gives those that are to be tried again."""
        committing = False
        try:
            db = self._connection = self._connection or self._writing.connect()
            touched = db.info["touched"] = set[str]()
            with db.begin():
                _apply(db, group)
                committing = True
        except Exception as error:
            fault = _explained(error) if isinstance(error, DBAPIError) else error
            if isinstance(fault, Unavailable):
                self._disconnect()
                return self._put_off(group, fault, unsure=committing)
            if half := len(group) // 2:  # find the one at fault
                return self._settle(group[:half]) + self._settle(group[half:])
            group[0].outcome, touched = fault, set()
        self._report(group, touched)
        return []

    def _put_off(self, group: list[_Write], fault: Unavailable, *, unsure: bool) -> list[_Write]:
        again, failed, now = list[_Write](), list[_Write](), time.monotonic()
        for write in group:
            write.outcome = Unavailable(fault.cause, fault.fix, code=fault.code)
            may_repeat = write.deadline > now and (write.patient or not unsure)
            (again if may_repeat else failed).append(write)
        self._report(failed, set())
        return again

    def _report(self, group: list[_Write], touched: set[str]) -> None:
        for loop in {write.done.get_loop() for write in group}:
            own = [write for write in group if write.done.get_loop() is loop]
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(self._resolve, own, touched)

    def _resolve(self, group: list[_Write], touched: set[str]) -> None:
        for write in group:
            if write.done.cancelled():
                continue
            if isinstance(write.outcome, Exception):
                write.done.set_exception(write.outcome)
            else:
                write.done.set_result(write.outcome)
        for listener in self.listeners if touched else ():
            listener(touched)

    def _disconnect(self) -> None:
        if self._connection:
            with suppress(DBAPIError):
                self._connection.close()
        self._connection = None


def _apply(db: Connection, group: list[_Write]) -> None:
    alike: dict[Handler[Any, Any], list[_Write]] = {}
    for write in group:
        alike.setdefault(write.handler, []).append(write)
    for handler, writes in alike.items():
        outcomes = handler(db, [write.item for write in writes])
        for write, outcome in zip(writes, outcomes, strict=True):
            write.outcome = outcome


def _explained(error: DBAPIError) -> StoreError:
    cause = str(error.orig).strip().partition("\n")[0].rstrip(".")
    if error.connection_invalidated or isinstance(error, OperationalError | InterfaceError):
        return Unavailable(f"The database is not available: {cause}.", code="database")
    return StoreError(f"The database refused a statement: {cause}.", code="database")

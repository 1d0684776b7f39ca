"""Reads on a few threads, and writes on one. Nobody waits long for a database that is silent."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ..errors import Unavailable
from . import faults
from .engines import READERS, database_url, reading_engine, writing_engine
from .writer import Write, Writer, log

T = TypeVar("T")
R = TypeVar("R")
Handler = Callable[[Connection, list[T]], Sequence[R | Exception]]
"""Does the same job for many items. An exception that it returns refuses that item alone."""

_PATIENT_SECONDS, _HASTY_SECONDS = 60, 2
"""How long a database that refuses is tried again."""
_SILENT_SECONDS = 6
"""How long one that says nothing is waited for. It outlasts a frozen worker's locks."""
_SLOWEST_BYTES_A_SECOND = 2**20


def touch(db: Connection, session_id: str) -> None:
    """Once this transaction has committed, tell this process's listeners of the session."""
    db.info["touched"].add(session_id)


class Database:
    """A write's function may be rolled back and called again, so it changes nothing else."""

    def __init__(self, url: str | Path) -> None:
        self.url = database_url(url)
        self.kind = self.url.get_backend_name()
        self.listeners: list[Callable[[set[str]], None]] = []
        self._reading = reading_engine(self.url)
        self._readers = ThreadPoolExecutor(READERS, "ergo-reader")
        self._trouble = ""
        self._writer = Writer(writing_engine(self.url), self._resolve)

    async def read(self, query: Callable[[Connection], R], patient: bool = False) -> R:
        """A `patient` read sits out an outage."""
        loop, began = asyncio.get_running_loop(), time.monotonic()
        try:
            async with asyncio.timeout(_PATIENT_SECONDS if patient else _SILENT_SECONDS):
                while patient and time.monotonic() < began + _PATIENT_SECONDS - 1:
                    with suppress(Unavailable):
                        return await loop.run_in_executor(self._readers, self._read, query)
                    await asyncio.sleep(0.25)
                return await loop.run_in_executor(self._readers, self._read, query)
        except TimeoutError:
            raise faults.unavailable("is too slow") from None

    def write(
        self, change: Callable[[Connection], R], patient: bool = False, *, size: int = 0
    ) -> asyncio.Future[R]:
        """Done once it is durable. Cancelling doesn't stop it. `size` is its bytes, if many.

        After an error none of it stays, but after `Unavailable` all of it may have.
        A `patient` write sits out an outage, and must be safe to repeat after it has committed.
        """
        return self.batch(lambda db, _: [change(db)], None, patient, size=size)

    def batch(
        self, handler: Handler[T, R], item: T, patient: bool = False, *, size: int = 0
    ) -> asyncio.Future[R]:
        """Like `write`, for an item that shares its statements with the group's others."""
        loop, seconds = asyncio.get_running_loop(), _PATIENT_SECONDS if patient else _HASTY_SECONDS
        done: asyncio.Future[R] = loop.create_future()
        write = Write(handler, item, size, patient, time.monotonic() + seconds, done)
        longest = max(seconds, _SILENT_SECONDS) + size / _SLOWEST_BYTES_A_SECOND
        write.timer = loop.call_later(longest, _abandon, write)
        self._writer.queue.put(write)
        return done

    async def aclose(self) -> None:
        self._writer.queue.put(None)
        await asyncio.to_thread(self._writer.thread.join, 5)
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._reading.dispose()

    def _read(self, query: Callable[[Connection], R], again: bool = True) -> R:
        connected = False
        try:
            with self._reading.connect() as db:
                connected, self._trouble = True, ""
                return query(db)
        except DBAPIError as error:
            if again and error.connection_invalidated:  # as after the server's restart
                return self._read(query, again=False)
            if connected and faults.kind_of(error, self.kind) == "lasting":
                raise faults.refusal(error) from None
            if (cause := faults.cause_of(error)) != self._trouble:
                self._trouble = cause
                log.warning("can't read from the database: %s", cause)
            raise faults.unavailable() from None

    def _resolve(self, group: list[Write], touched: set[str]) -> None:
        for write in group:
            write.timer.cancel()
            if write.done.done():
                continue
            if isinstance(write.outcome, Exception):
                write.done.set_exception(write.outcome)
            else:
                write.done.set_result(write.outcome)
        for listener in self.listeners if touched else ():
            listener(touched)


def _abandon(write: Write) -> None:
    write.abandoned = True
    if not write.done.done():
        write.done.set_exception(faults.unavailable("is too slow"))

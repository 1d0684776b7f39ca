"""The core's store contract, on a SQL database."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from sqlalchemy import Connection

from ergo_runtime.sessions.entries import EntryBase, Header
from ergo_runtime.sessions.journal import Journal
from ergo_runtime.sessions.store import Lease, Log, Posted

from .. import metrics
from . import leases, logs
from .database import Database
from .holds import Holds
from .indexing import effects_of
from .migrating import migrate

R = TypeVar("R")


class SqlStore:
    """Every append is durable when it returns. Concurrent ones share a commit."""

    def __init__(self, database: Database) -> None:
        self.database, self.holds = database, Holds(database)

    async def create(self, header: Header) -> Lease:
        await self.database.write(lambda db: logs.create(db, header))
        return await self.acquire(header.id)

    async def acquire(self, session_id: str) -> Lease:
        hold = self.holds.of(session_id)
        if hold and asyncio.current_task() in hold.borrowers:
            return hold.lease
        asked_at = time.time()
        lease: Lease = await self.database.batch(leases.take, session_id)
        return self.holds.keep(lease, asked_at).lease

    def attend(self, lease: Lease, journal: Journal) -> None:
        """What the log adds up to tells an append what to index, in the same transaction."""
        self.holds[lease].journal = journal

    async def read(self, session_id: str) -> Log:
        if hold := self.holds.of(session_id):
            if hold.empty_log and not hold.lost:
                return Log(hold.empty_log)
            if hold.writing and not hold.writing.done():  # its sender may have been cancelled
                await asyncio.wait([hold.writing])
        return await self._read(session_id, logs.read)

    async def append(self, entries: Sequence[EntryBase], expected_seq: int, lease: Lease) -> None:
        hold, asked_at = self.holds[lease], time.time()
        if not entries:
            return
        effects = effects_of(hold.journal.session, entries[0]) if hold.journal else ()
        item = logs.Append(lease, expected_seq, list(map(msgspec.json.encode, entries)), effects)
        hold.empty_log = None
        size = sum(map(len, item.bodies))
        hold.writing = self.database.batch(logs.append, item, patient=True, size=size)
        hold.inbox_empty = not await asyncio.shield(hold.writing)
        hold.renewed = asked_at
        metrics.count_spending(entries)
        await self.holds.confirm(hold)

    async def sync(self, lease: Lease) -> None:
        """Comes just before a side effect, which only the current holder may start."""
        await self.holds.confirm(self.holds[lease])

    async def release(self, lease: Lease) -> None:
        hold = self.holds.of(lease.session_id)
        if not (hold and hold.lease == lease and hold.borrowers):
            await self.holds.give_back(lease)

    async def delete(self, session_id: str) -> None:
        await self.database.write(lambda db: logs.remove(db, session_id))

    async def post(self, session_id: str, posted: Posted) -> None:
        await self.database.write(lambda db: logs.post(db, session_id, posted))
        if hold := self.holds.of(session_id):
            hold.inbox_empty = False

    async def inbox(self, session_id: str) -> Sequence[Posted]:
        if (hold := self.holds.of(session_id)) and hold.inbox_empty:
            hold.inbox_empty = False
            return ()
        return await self._read(session_id, logs.waiting)

    async def discard(self, session_id: str, posted_id: str) -> None:
        await self.database.write(lambda db: logs.discard(db, session_id, posted_id), patient=True)

    async def copy(
        self, source: str, count: int, header: Header, more: Sequence[EntryBase]
    ) -> None:
        await self.database.write(lambda db: logs.copy(db, source, count, header, more))

    async def _read(self, session_id: str, query: Callable[[Connection, str], R]) -> R:
        """A run would fail for good on an error, so it sits out an outage."""
        patient = self.holds.of(session_id) is not None
        return await self.database.read(lambda db: query(db, session_id), patient)


@asynccontextmanager
async def open_store(url: str | Path) -> AsyncIterator[SqlStore]:
    """From a database's URL, or a SQLite file's path. It makes or upgrades the tables."""
    database = Database(url)
    try:
        await migrate(database)
        yield SqlStore(database)
    finally:
        await database.aclose()

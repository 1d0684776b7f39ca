"""The one writer of a session: an entry goes to the store, then to memory, then to consumers."""

import asyncio
from collections.abc import Callable

from ..errors import StoreError
from ..events import Event
from .entries import Branched, EntryBase, StatusChanged, now
from .session import Session
from .store import Lease, Store
from .thread import Thread


class Journal:
    def __init__(
        self, store: Store, lease: Lease, session: Session, emit: Callable[[Event], None]
    ) -> None:
        self.session, self.emit = session, emit
        self.store, self._lease = store, lease
        self._turn = asyncio.Lock()
        self._failure: StoreError | None = None
        self._unsure = False

    async def record(self, thread: Thread, entry: EntryBase) -> None:
        async with self._turn:
            if self._failure:  # what follows a lost entry would not make sense
                raise self._failure
            if self._unsure:
                await self.catch_up()
            if isinstance(entry, StatusChanged):
                self.session.check_move(entry.outcome)
            entry.seq = seq = self.session.seq + 1
            entry.id, entry.parent_id = f"{seq:08x}", thread.head
            entry.timestamp, entry.thread = now(), thread.id
            self._unsure = True
            try:
                await self.store.append((entry,), seq - 1, self._lease)
            except StoreError as failure:
                self._failure = failure
                raise
            self._unsure = False
            self._apply(entry)

    async def catch_up(self) -> None:
        """Take in what a cancelled append has left in the store. Only while none is under way."""
        if self._unsure and not self._failure:
            for landed in (await self.store.read(self.session.id)).entries[self.session.seq :]:
                self._apply(landed)
            self._unsure = False

    async def branch(self, to: int, summary: str = "") -> None:
        """Go on from an earlier entry. Only while no run is using the session."""
        self.session = Session(await self.store.read(self.session.id), to)
        await self.record(self.session.main, Branched(to, summary))

    async def sync(self) -> None:
        try:
            await self.store.sync(self._lease)
        except StoreError as failure:
            self._failure = failure
            raise

    def _apply(self, entry: EntryBase) -> None:
        if (event := self.session.apply(entry)) is not None:
            self.emit(event)

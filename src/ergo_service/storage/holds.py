"""The leases that this process has, kept alive for as long as it is."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ergo_runtime.errors import StoreError
from ergo_runtime.sessions.entries import Header
from ergo_runtime.sessions.journal import Journal
from ergo_runtime.sessions.store import Lease, fenced_off

from ..errors import Unavailable
from . import leases
from .database import Database

_RENEW_AFTER = 2
_TRUSTED_FOR = leases.LEASE_SECONDS / 2


@dataclass(slots=True, eq=False)
class Hold:
    lease: Lease
    renewed: float
    """When its last renewal was sent, by the wall clock, which also counts a machine's sleep."""
    lost: bool = False
    renewing: asyncio.Future[None] | None = None
    on_loss: Callable[[], None] = lambda: None
    journal: Journal | None = None
    writing: asyncio.Future[Any] | None = None
    inbox_empty: bool = False
    """As the append just before has found it."""
    empty_log: Header | None = None
    borrowers: set[asyncio.Task[Any] | None] = field(default_factory=set)
    """Tasks that get this lease when they ask for one. Its owner gives it back, not they."""

    def lose(self) -> None:
        if not self.lost:
            self.lost = True
            self.on_loss()


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[str, Hold] = {}

    def __getitem__(self, lease: Lease) -> Hold:
        hold = self._held.get(lease.session_id)
        if hold is None or hold.lease != lease or hold.lost:
            raise fenced_off(lease)
        return hold

    def of(self, session_id: str) -> Hold | None:
        return self._held.get(session_id)

    def keep(self, lease: Lease, asked_at: float) -> Hold:
        if earlier := self._held.get(lease.session_id):
            earlier.lose()
        hold = self._held[lease.session_id] = Hold(lease, asked_at)
        asyncio.get_running_loop().call_later(_RENEW_AFTER, self._beat, hold)
        return hold

    async def confirm(self, hold: Hold) -> None:
        """Returns only while no other process can have taken over, even if we were just frozen."""
        while not hold.lost and not 0 <= time.time() - hold.renewed < _TRUSTED_FOR:
            await self._renew(hold)
        if hold.lost:
            raise fenced_off(hold.lease)

    async def give_back(self, lease: Lease) -> float | None:
        """When the session next needs a worker."""
        if (hold := self._held.get(lease.session_id)) and hold.lease == lease:
            del self._held[lease.session_id]
        with suppress(Unavailable):  # then it lapses
            return await self._database.batch(leases.give_back, lease)
        return time.time()

    def _beat(self, hold: Hold) -> None:
        if hold.lost or self._held.get(hold.lease.session_id) is not hold:
            return
        is_fresh = 0 <= time.time() - hold.renewed < _RENEW_AFTER - 1
        if not is_fresh and (hold.renewing is None or hold.renewing.done()):
            hold.renewing = self._renew(hold)
        asyncio.get_running_loop().call_later(_RENEW_AFTER, self._beat, hold)

    def _renew(self, hold: Hold) -> asyncio.Future[None]:
        def note(done: asyncio.Future[None]) -> None:
            if done.cancelled():
                return
            if not (fault := done.exception()):
                hold.renewed = asked_at
            elif type(fault) is StoreError and self._held.get(hold.lease.session_id) is hold:
                hold.lose()

        asked_at = time.time()
        done: asyncio.Future[None] = self._database.batch(leases.renew, hold.lease, patient=True)
        done.add_done_callback(note)
        return done

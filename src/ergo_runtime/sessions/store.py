"""Where logs are kept: the contract, and the store that keeps them in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

from ..errors import InputError, SessionBusy, StoreError
from ..messages import Record, UserMessage
from .entries import EntryBase, Header


@dataclass(frozen=True, slots=True)
class Log:
    header: Header
    entries: list[EntryBase] = field(default_factory=list, repr=False)
    warnings: Sequence[str] = ()


class Lease(Struct, frozen=True):
    """The right to write to one session. A store refuses a token that is no longer current."""

    session_id: str
    token: int


class Posted(Record):
    """A message that waits for a session's writer to take it."""

    id: str
    message: UserMessage
    follow_up: bool = False
    """It waits for the agent's answer, rather than for its next request."""


class Store(Protocol):
    """Where sessions' logs and inboxes are kept. A session has one writer, who holds its lease."""

    async def create(self, header: Header) -> Lease: ...

    async def acquire(self, session_id: str) -> Lease:
        """Raises `SessionBusy` while another lease is held."""
        ...

    async def read(self, session_id: str) -> Log:
        """Needs no lease."""
        ...

    async def append(self, entries: Sequence[EntryBase], expected_seq: int, lease: Lease) -> None:
        """Add to a log that ends at `expected_seq`. What it adds must survive kill -9."""
        ...

    async def sync(self, lease: Lease) -> None:
        """Make what was appended survive a power cut."""
        ...

    async def release(self, lease: Lease) -> None: ...

    async def delete(self, session_id: str) -> None:
        """The log and the inbox. Raises `SessionBusy` while a lease is held."""
        ...

    async def post(self, session_id: str, posted: Posted) -> None:
        """Add to the inbox, for good. Needs no lease, and the session may be about to begin."""
        ...

    async def inbox(self, session_id: str) -> Sequence[Posted]:
        """The oldest first. Called before every request of the entry agent."""
        ...

    async def discard(self, session_id: str, posted_id: str) -> None:
        """Take a message out of the inbox, if it is there."""
        ...


def unknown_session(session_id: str) -> InputError:
    return InputError(f"There is no session '{session_id}'.", "Check the id.")


def busy(session_id: str) -> SessionBusy:
    return SessionBusy(f"Session {session_id} is busy with another run.", "Wait for it to end.")


def fenced_off(lease: Lease) -> StoreError:
    return StoreError(f"This writer no longer holds the end of session {lease.session_id}.")


class MemoryStore:
    """Keeps each session until it is deleted, or the process ends."""

    def __init__(self) -> None:
        self._logs: dict[str, Log] = {}
        self._leases: dict[str, Lease] = {}
        self._inboxes: dict[str, tuple[Posted, ...]] = {}
        self._tokens = 0

    async def create(self, header: Header) -> Lease:
        if self._logs.setdefault(header.id, Log(header)).header is not header:
            raise StoreError(f"Session {header.id} already exists.")
        return await self.acquire(header.id)

    async def acquire(self, session_id: str) -> Lease:
        if session_id not in self._logs:
            raise unknown_session(session_id)
        if session_id in self._leases:
            raise busy(session_id)
        self._tokens += 1
        lease = self._leases[session_id] = Lease(session_id, self._tokens)
        return lease

    async def read(self, session_id: str) -> Log:
        if session_id not in self._logs:
            raise unknown_session(session_id)
        log = self._logs[session_id]
        return Log(log.header, list(log.entries))

    async def append(self, entries: Sequence[EntryBase], expected_seq: int, lease: Lease) -> None:
        held = self._leases.get(lease.session_id) is lease
        if not held or len(self._logs[lease.session_id].entries) != expected_seq:
            raise fenced_off(lease)
        self._logs[lease.session_id].entries.extend(entries)

    async def sync(self, lease: Lease) -> None:
        pass

    async def release(self, lease: Lease) -> None:
        if self._leases.get(lease.session_id) is lease:
            del self._leases[lease.session_id]

    async def delete(self, session_id: str) -> None:
        await self.release(await self.acquire(session_id))
        del self._logs[session_id]
        self._inboxes.pop(session_id, None)

    async def post(self, session_id: str, posted: Posted) -> None:
        self._inboxes[session_id] = (*self._inboxes.get(session_id, ()), posted)

    async def inbox(self, session_id: str) -> Sequence[Posted]:
        return self._inboxes.get(session_id, ())

    async def discard(self, session_id: str, posted_id: str) -> None:
        if rest := tuple(p for p in self._inboxes.pop(session_id, ()) if p.id != posted_id):
            self._inboxes[session_id] = rest

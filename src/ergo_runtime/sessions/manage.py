"""Copying, naming and moving about in the sessions of any store. No model is asked."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol, runtime_checkable

from msgspec.structs import replace

from ..errors import ErgoError, InputError
from ..messages import ToolResult
from ..text import printable
from .entries import UPKEEP, Branched, EntryBase, Header, MessageAdded, Named, now
from .opening import open_journal
from .session import Session
from .store import Log, Store

MAX_NAME = 200


@runtime_checkable
class Copying(Protocol):
    """A store that can make a copy appear at once, even if the process is killed."""

    async def copy(
        self, source: str, count: int, header: Header, more: Sequence[EntryBase]
    ) -> None:
        """Make a session of the header, the source's first `count` entries, and `more`."""
        ...


async def fork(store: Store, session_id: str, at: int | None = None, *, name: str = "") -> str:
    """A new session that goes on from entry `at`, by default the last. Gives its id.

    A run that was under way there is over in the copy, and its approvals are void.
    """
    log = await store.read(session_id)
    return await _copy(store, log, Branched(check_entry(log, at), timestamp=now()), name)


async def snapshot(store: Store, session_id: str, *, name: str = "") -> str:
    """A copy with every branch, to go back to. It doesn't count as the latest session."""
    log = await store.read(session_id)
    last = last_activity(log)
    when = last.timestamp if last.seq > log.header.imported else log.header.timestamp
    return await _copy(store, log, Branched(len(log.entries), timestamp=when), name)


async def rename(store: Store, session_id: str, name: str) -> None:
    """An empty name takes the name away."""
    named = Named(checked_name(name))
    async with open_journal(store, session_id, lambda _: None, None) as journal:
        await journal.record(journal.session.main, named)
        await journal.sync()


async def switch(store: Store, session_id: str, to: int) -> None:
    """Go on from another entry, and tell the model nothing of the branch that is left."""
    async with open_journal(store, session_id, lambda _: None, None) as journal:
        await journal.branch(check_entry(await store.read(session_id), to))
        await journal.sync()


def saved_outputs(entries: Iterable[object]) -> Iterator[str]:
    """The files in which these entries' commands saved their output."""
    for entry in entries:
        match entry:
            case MessageAdded(message=ToolResult(details={"saved": str(path)})):
                yield path


def name_of(log: Sequence[EntryBase]) -> str:
    return next((entry.name for entry in reversed(log) if type(entry) is Named), "")


def last_activity(log: Log) -> EntryBase:
    return next(
        (entry for entry in reversed(log.entries) if type(entry) not in UPKEEP), EntryBase()
    )


def check_entry(log: Log, seq: int | None) -> int:
    """0 is the start, and None the last entry."""
    last = len(log.entries)
    if seq is not None and not 0 <= seq <= last:
        cause = f"Session {log.header.id} has no entry {seq}."
        raise InputError(cause, f"Give a number from 0, for the start, to {last}.")
    return last if seq is None else seq


def checked_name(name: str) -> str:
    name = " ".join(name.split())
    if len(name) > MAX_NAME or printable(name) != name:
        fix = f"Use up to {MAX_NAME} characters, and no control characters."
        raise InputError("A session can't have that name.", fix)
    return name


async def _copy(store: Store, log: Log, branched: Branched, name: str) -> str:
    source, count = log.header, branched.to
    header = replace(source, id=os.urandom(8).hex(), timestamp=now(), parent=source.id, aside=False)
    header.imported = min(source.imported, count)
    more: list[EntryBase] = [branched]
    if name or name_of(log.entries[:count]):  # the origin's name stays the origin's
        more.append(Named(checked_name(name), timestamp=header.timestamp))
    parent = Session(log, count).main.head
    for seq, entry in enumerate(more, count + 1):
        entry.seq, entry.id, entry.parent_id = seq, f"{seq:08x}", parent
        parent = entry.id
    if isinstance(store, Copying):
        await store.copy(source.id, count, header, more)
        return header.id
    lease = await store.create(header)
    try:
        await store.append([*log.entries[:count], *more], 0, lease)
        await store.sync(lease)
    except BaseException:
        with suppress(ErgoError):
            await store.release(lease)
            await store.delete(header.id)
        raise
    await store.release(lease)
    return header.id

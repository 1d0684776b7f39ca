"""The contract of a `Store`, as checks to run against any one.

Each is an async function of a store, which need not be empty, and raises if it is broken.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ..errors import InputError, SessionBusy, StoreError
from ..events import Decision
from ..messages import Text, UserMessage
from ..resources.profile import Profile
from ..runtime import Runtime
from ..sessions.entries import FORMAT_VERSION, Header, Noted, now
from ..sessions.store import Posted, Store
from ..tools.contract import tool
from .scripted import ScriptedModel, call

_AWKWARD = "é \0 \u2028 \r\n ' \" \\ \U0001f600"


async def gives_back_what_was_appended(store: Store) -> None:
    header, other = _header(), _header()
    lease = await store.create(header)
    await store.release(await store.create(other))
    entries = [_entry(seq) for seq in range(1, 13)]
    await store.append(entries[:11], 0, lease)
    before = await store.read(header.id)
    await store.append(entries[11:], 11, lease)
    await store.sync(lease)
    log = await store.read(header.id)
    _require((log.header, log.entries) == (header, entries), "give back a log as it was written")
    _require(before.entries == entries[:11], "leave a log that it gave out as it was")
    _require(not (await store.read(other.id)).entries, "keep sessions apart")
    await store.release(lease)
    await _raises(StoreError, store.create(_header(header.id)), "to create a session twice")


async def has_one_writer(store: Store) -> None:
    lease = await store.create(header := _header())
    await _raises(SessionBusy, store.acquire(header.id), "a second lease")
    await _raises(SessionBusy, store.delete(header.id), "to delete a session that is held")
    await store.release(lease)
    ends = await asyncio.gather(*map(store.acquire, [header.id] * 8), return_exceptions=True)
    leases = [end for end in ends if not isinstance(end, BaseException)]
    refused = [end for end in ends if isinstance(end, SessionBusy)]
    _require((len(leases), len(refused)) == (1, 7), "give a lease to one of those who race for it")
    await store.release(leases[0])


async def fences_off_stale_writers(store: Store) -> None:
    old = await store.create(header := _header())
    await _raises(StoreError, store.append([_entry(2)], 1, old), "to append after a gap")
    await store.release(old)
    await _raises(StoreError, store.append([_entry(1)], 0, old), "a lease that was released")
    new = await store.acquire(header.id)
    await _raises(StoreError, store.append([_entry(1)], 0, old), "an earlier lease")
    await store.release(old)  # which must not end the new one
    await store.append([entry := _entry(1)], 0, new)
    await _raises(StoreError, store.append([_entry(1)], 0, new), "to append over an entry")
    _require((await store.read(header.id)).entries == [entry], "keep nothing that it refused")
    await store.release(new)


async def forgets_a_deleted_session(store: Store) -> None:
    await store.release(await store.create(header := _header()))
    await store.post(header.id, _posted("a"))
    await store.delete(header.id)
    for method in (store.read, store.acquire, store.delete):
        await _raises(InputError, method(header.id), "a session that it doesn't have")
    _require(not await store.inbox(header.id), "delete a session's inbox with it")


async def keeps_an_inbox_in_order(store: Store) -> None:
    header, posts = _header(), [_posted(key) for key in "cab"]
    await store.post(header.id, posts[0])  # before the session begins
    lease = await store.create(header)
    for posted in posts[1:]:
        await store.post(header.id, posted)
    _require(list(await store.inbox(header.id)) == posts, "give the inbox back, the oldest first")
    for _ in range(2):
        await store.discard(header.id, posts[1].id)
    _require(list(await store.inbox(header.id)) == posts[::2], "discard the one message")
    await store.release(lease)


async def carries_a_paused_run_to_another_runtime(store: Store) -> None:
    sent = []

    @tool(tier="external")
    async def send(text: str) -> None:
        sent.append(text)

    def runtime(model: ScriptedModel) -> Runtime:
        return Runtime(tools=[send], model=model, store=store)

    async with runtime(ScriptedModel([call("send", text=_AWKWARD)])) as first:
        paused = await first.start(Profile(name="a", instructions="", tools=("send",)), "Go.")
    _require(paused.status == "paused", f"let a run pause ({paused.error})")
    async with runtime(ScriptedModel(["Sent."])) as second:
        ended = await second.resume(paused.session_id, {paused.approvals[0].id: Decision(True)})
    _require((ended.text, sent) == ("Sent.", [_AWKWARD]), f"let a run go on ({ended.error})")


STORE_CHECKS: tuple[Callable[[Store], Coroutine[Any, Any, None]], ...] = (
    gives_back_what_was_appended,
    has_one_writer,
    fences_off_stale_writers,
    forgets_a_deleted_session,
    keeps_an_inbox_in_order,
    carries_a_paused_run_to_another_runtime,
)


def _header(session_id: str = "") -> Header:
    session_id = session_id or os.urandom(8).hex()
    return Header(format="ergo", version=FORMAT_VERSION, id=session_id, cwd="/")


def _entry(seq: int) -> Noted:
    return Noted("check", {"text": _AWKWARD}, seq=seq, id=f"{seq:08x}", timestamp=now())


def _posted(key: str) -> Posted:
    return Posted(key * 16, UserMessage([Text(_AWKWARD)]))


def _require(holds: bool, duty: str) -> None:
    if not holds:
        raise AssertionError(f"A store must {duty}.")


async def _raises(kind: type[Exception], work: Awaitable[object], refusal: str) -> None:
    try:
        await work
    except kind:
        return
    raise AssertionError(f"A store must refuse {refusal}, with {kind.__name__}.")

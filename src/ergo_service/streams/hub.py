"""All the feeds of a process, and the one loop that keeps them up with the database."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import lru_cache, partial

from ergo_runtime.errors import ErgoError, StoreError
from ergo_runtime.events import Event

from ..errors import NotFound, Unavailable
from ..storage.database import Database
from ..storage.holds import Holds
from . import polling
from .drafts import TRANSIENT
from .feed import Feed, Reader
from .frames import KEEP_ALIVE, Frame
from .outline import Outline
from .polling import News
from .relay import GATHER_SECONDS, Relay, unpack
from .replaying import Replay

POLL_SECONDS = 0.25
"""For what other processes commit. This one's commits are read at once."""
SECONDS_PER_KEY = 0.0002
"""With thousands to look at, polls slow down rather than take over the process."""
KEEP_ALIVE_SECONDS = 15
RETRY_SECONDS = 0.5
_GAP_SECONDS = 0.005
_OUTLINES_KEPT = 128

log = logging.getLogger("ergo.events")


class Hub:
    def __init__(self, database: Database, holds: Holds) -> None:
        self._database, self._holds = database, holds
        self._relay = Relay(database, holds)
        self.feeds: dict[str, Feed] = {}
        self.outline_of = lru_cache(_OUTLINES_KEPT)(lambda _session_id: Outline())
        """They outlast their feeds, for a client that reconnects or streams the next run."""
        self._polls = 0
        self._stale: dict[str, None] = {}
        self._brisk: set[str] = set()
        """Sessions that another process advances, or may be about to."""
        self._stirred = asyncio.Event()
        self._replays = asyncio.Semaphore(2)
        """Leaves threads for other requests when every client reconnects at once."""
        database.listeners.append(self._notice)

    def publish(self, session_id: str, event: Event) -> None:
        voice = self._relay.note(session_id, event)
        if (feed := self.feeds.get(session_id)) is None:
            return
        feed.own_token = voice.token
        if type(event) in TRANSIENT:
            feed.hear((voice.seq, event))
            self._prime(feed)
        else:
            self._notice({session_id})

    def join(self, fresh: Feed, reader: Reader) -> Feed:
        """`fresh` is used unless the session has a feed."""
        key = fresh.header.id
        feed = self.feeds.setdefault(key, fresh)
        reader.joined = self._polls
        feed.add(reader)
        if feed is fresh and (voice := self._relay.voices.get(key)):
            feed.own_token = voice.token
            for placed in voice.drafts.since({}):
                feed.hear(placed)
        self._notice({key})
        return feed

    def leave(self, feed: Feed, reader: Reader) -> None:
        feed.readers.discard(reader)
        if not feed.readers:
            self._drop(feed)

    async def page(self, replay: Replay, after: int, until: int) -> list[Frame] | None:
        """None, after a pause, while the database is away."""
        try:
            async with self._replays:
                return await replay.page(self._database, after, until)
        except Unavailable:
            await asyncio.sleep(RETRY_SECONDS)
            return None

    async def serve(self) -> None:
        """Until it is cancelled."""
        await asyncio.gather(self._relay.serve(), self._poll(), self._tick(), self._keep_alive())

    def _notice(self, session_ids: set[str]) -> None:
        for key in session_ids:
            if key in self.feeds:
                self._stale[key] = None
                self._stirred.set()

    async def _tick(self) -> None:
        polled = 0.0
        while True:
            await asyncio.sleep(max(GATHER_SECONDS, SECONDS_PER_KEY * len(self._brisk)))
            if time.monotonic() - polled >= max(POLL_SECONDS, SECONDS_PER_KEY * len(self.feeds)):
                polled = time.monotonic()
                self._notice(set(self.feeds))
            else:
                self._notice(self._brisk)

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            for reader in (reader for feed in self.feeds.values() for reader in feed.readers):
                if not reader.waiting:
                    reader.waiting.append(KEEP_ALIVE)
                    reader.woken.set()

    async def _poll(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            stale, self._stale = self._stale, {}
            try:
                await self._catch_up({k: self.feeds[k] for k in stale if k in self.feeds})
            except Exception as error:  # the next tick tries again
                if not isinstance(error, Unavailable):
                    known = isinstance(error, StoreError)
                    log.error("can't read events: %s", error, exc_info=not known)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(_GAP_SECONDS)

    async def _catch_up(self, feeds: dict[str, Feed]) -> None:
        self._polls += 1
        known = {key: feed.known() for key, feed in feeds.items()}
        found = await self._database.read(
            partial(polling.news, known=known, is_held=self._holds.of)
        )
        unasked = []
        for key, feed in feeds.items():
            if self.feeds.get(key) is not feed:
                continue
            if (news := found.get(key)) is None:
                self._drop(feed, NotFound("session", key))
                continue
            if news.relayed is not None and self._take_relayed(feed, news):
                unasked.append((key, news.state.token))
            self._take(feed, news)
        if unasked:
            await self._ask(unasked)

    def _take(self, feed: Feed, news: News) -> None:
        key, state = feed.header.id, news.state
        is_brisk = news.relayed is not None or state.status == "queued"
        (self._brisk.add if is_brisk else self._brisk.discard)(key)
        if state.seq < feed.seq:
            fault = StoreError(f"The log of session {key} has become shorter.", "Load it again.")
            self.outline_of.cache_clear()
            self._drop(feed, fault)
            return
        feed.target = max(feed.target, state.seq)
        feed.note_runs(news, self._polls)
        if news.bodies or news.runs:
            feed.advance(news.bodies)
        self._prime(feed)
        if feed.fault:
            self._drop(feed)
        elif feed.fold and feed.target > feed.seq:
            self._notice({key})

    def _take_relayed(self, feed: Feed, news: News) -> bool:
        """True if its worker has yet to be asked."""
        for row in news.relayed or ():
            if row.token == news.state.token != feed.own_token:
                feed.relay_token = row.token
                if row.body:
                    # Only the worker's rows are sure to be committed in the order of their numbers.
                    feed.relay_after = row.number
                    for placed in unpack(row.body):
                        feed.hear(placed)
        return bool(news.state.token not in (feed.relay_token, feed.own_token))

    async def _ask(self, leases: list[tuple[str, int]]) -> None:
        with suppress(StoreError):
            await self._relay.ask(leases)

    def _prime(self, feed: Feed) -> None:
        if feed.needs_fold:
            feed.priming = asyncio.create_task(self._fold_so_far(feed))

    async def _fold_so_far(self, feed: Feed) -> None:
        replay = Replay(feed.header, feed.outline)
        try:
            while replay.fold.seq < feed.seq:
                await self.page(replay, feed.seq, feed.seq)
        except ErgoError as fault:
            self._drop(feed, fault)
        else:
            feed.fold = replay.fold
            feed.advance([])
            self._notice({feed.header.id})

    def _drop(self, feed: Feed, fault: ErgoError | None = None) -> None:
        if fault:
            feed.fail(fault)
        feed.close()
        if self.feeds.get(key := feed.header.id) is feed:
            del self.feeds[key]
            self._brisk.discard(key)

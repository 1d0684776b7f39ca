"""A session's or a run's events, for any number of readers, whichever process advances it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, select

from ergo_runtime.errors import StoreError
from ergo_runtime.events import Event, Notice, Result
from ergo_runtime.sessions.entries import Header

from .callers import Caller
from .errors import Conflict, NotFound
from .records import UNDER_WAY, RunInfo
from .storage.database import Database
from .storage.holds import Holds
from .storage.tables import runs, sessions
from .streams import frames, polling
from .streams.feed import Feed, Reader
from .streams.frames import KEEP_ALIVE, Frame
from .streams.hub import Hub
from .streams.polling import RunAt
from .streams.replaying import Replay

Bursts = AsyncGenerator[list[Frame], None]
"""Frames to be written together. Bad input is raised before the first."""

_SESSION = select(*sessions.c["header", "seq", "owner"]).where(sessions.c.id == bindparam("key"))
_RUN = polling.RUNS.add_columns(sessions.c.header).where(runs.c.id == bindparam("key"))


class Feeds:
    def __init__(self, database: Database, holds: Holds) -> None:
        self._database, self._hub = database, Hub(database, holds)
        self.closed = False

    def publish(self, session_id: str, event: Event) -> None:
        """Each event of a run that this process advances, in order."""
        self._hub.publish(session_id, event)

    async def serve(self) -> None:
        """Until it is cancelled."""
        await self._hub.serve()

    def close(self) -> None:
        """Every stream ends, for its client to go on at another instance."""
        self.closed = True
        for feed in self._hub.feeds.values():
            feed.wake()

    async def session_bursts(self, session_id: str, caller: Caller, after: int) -> Bursts:
        """They end only if the session is deleted, or the service closes."""

        def look(db: Connection) -> tuple[Header, int, list[RunAt], int]:
            header, seq = log_of(db, session_id, caller)
            _check(after, session_id, seq)
            return header, seq, *polling.unsettled_runs(db, session_id)

        header, seq, unsettled, last_run = await self._database.read(look)
        feed = Feed(header, self._hub.outline_of(header.id), seq, unsettled, last_run)
        async with aclosing(self._follow(feed, Reader(after))) as bursts:
            async for burst in bursts:
                yield burst

    async def run_bursts(
        self, run_id: str, caller: Caller, after: int, had_unlogged: bool = False
    ) -> Bursts:
        """They end in the run's result. There are none if the reader has had that."""
        found, header = await self._database.read(lambda db: _find_run(db, run_id, caller))
        _check(after, found.run.session_id, found.seq)
        feed = Feed(header, self._hub.outline_of(header.id), found.seq, [found], found.number)
        # From its start in any case, to know whether the log has its last word.
        reader = Reader(found.run.first_seq - 1 if found.run.first_seq else found.seq, found)
        if was_at_rest := found.run.status not in UNDER_WAY:
            reader.rest = found
        last: Event | None = None
        async with aclosing(self._follow(feed, reader)) as bursts:
            async for burst in bursts:
                due, has_gone_on = [], False
                for frame in burst:
                    if has_gone_on := bool(reader.rest and frame.seq > reader.rest.seq):
                        break
                    is_late = isinstance(last, Result) and isinstance(frame.event, Notice)
                    if frame.run_id == run_id and not is_late:
                        last = frame.event
                        due += [] if 0 < frame.seq <= after else [frame]
                    elif frame is KEEP_ALIVE and not was_at_rest:
                        due.append(frame)
                if due:
                    yield due
                if has_gone_on:  # what follows the rest is for the client's next request
                    break
        if reader.rest and not self.closed:
            run, _, seq = reader.rest
            is_told = isinstance(last, Result) and frames.rest_of(last) == frames.rest_of(run)
            if not (is_told or (had_unlogged and was_at_rest)):
                yield [frames.unlogged_result(run, seq)]

    async def of_run(self, run: RunInfo, caller: Caller) -> AsyncGenerator[Frame, None]:
        """Until the run has ended or waits for a human, or the service closes."""
        async with aclosing(self.run_bursts(run.id, caller, 0)) as bursts:
            async for burst in bursts:
                for frame in burst:
                    yield frame

    async def _follow(self, fresh: Feed, reader: Reader) -> Bursts:
        """The log so far and then, unless the reader's run is at rest, what follows."""
        feed = fresh if reader.rest else self._hub.join(fresh, reader)
        try:
            yield [KEEP_ALIVE]
            async with aclosing(self._read(feed, reader)) as bursts:
                async for burst in bursts:
                    yield burst
        except StoreError as fault:
            if not await self._is_deleted(feed.header.id):
                raise fault from None
            _end_as_deleted(reader)
        except NotFound:
            _end_as_deleted(reader)
        finally:
            self._hub.leave(feed, reader)

    async def _read(self, feed: Feed, reader: Reader) -> Bursts:
        replay = None
        while not self.closed:
            reader.woken.clear()
            until = reader.rest.seq if reader.rest else feed.seq
            if reader.waiting:
                yield reader.take()
            elif reader.seq < until:
                replay = replay or Replay(feed.header, feed.outline)
                if page := await self._hub.page(replay, reader.seq, until):
                    yield page
                reader.seq = max(reader.seq, replay.fold.seq)
            elif reader.rest:
                return
            elif feed.fault:
                raise feed.fault
            elif not reader.live and reader.seq == feed.seq:
                replay = None
                feed.attach(reader)
            else:
                await reader.woken.wait()

    async def _is_deleted(self, key: str) -> bool:
        with suppress(StoreError):
            return not await self._database.read(
                lambda db: db.execute(_SESSION, {"key": key}).all()
            )
        return False


def log_of(db: Connection, session_id: str, caller: Caller) -> tuple[Header, int]:
    """Its header, and how many entries it has."""
    if not (row := db.execute(_SESSION, {"key": session_id}).first()) or not caller.sees(row.owner):
        raise NotFound("session", session_id)
    return msgspec.json.decode(row.header, type=Header), row.seq


def _find_run(db: Connection, run_id: str, caller: Caller) -> tuple[RunAt, Header]:
    if not (row := db.execute(_RUN, {"key": run_id}).first()) or not caller.sees(row.owner):
        raise NotFound("run", run_id)
    return RunAt.of(row), msgspec.json.decode(row.header, type=Header)


def _check(after: int, session_id: str, seq: int) -> None:
    if after > seq:
        cause = f"Session {session_id} has no entry {after}: its log ends at {seq}."
        raise Conflict(cause, "Load its transcript again, or stream from 0.", code="beyond-log")


def _end_as_deleted(reader: Reader) -> None:
    if reader.run and not reader.rest:
        gone = {"status": "cancelled", "error": "The session was deleted.", "retry_at": None}
        reader.rest = RunAt(replace(reader.run.run, **gone), reader.run.number, reader.seq)

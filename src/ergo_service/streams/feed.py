"""One session's frames in order, made once for all who read it in this process."""

import asyncio
from bisect import bisect, insort
from dataclasses import dataclass, field
from operator import itemgetter

from ergo_runtime.errors import ErgoError, StoreError
from ergo_runtime.events import Notice
from ergo_runtime.sessions.entries import Header
from ergo_runtime.sessions.jsonl import parse_entry

from ..records import UNDER_WAY, RunInfo
from . import frames
from .drafts import PIECES, Drafts, Marks, Placed, coalesced
from .folding import Fold
from .frames import Frame
from .outline import Outline
from .polling import Known, News, RunAt, stamp_of
from .replaying import PAGE_BYTES

_SECONDS_PER_READER = 0.0001
"""The more readers a burst wakes, the longer deltas are gathered for it."""
_PLACE = itemgetter(0)


@dataclass(slots=True, eq=False)
class Reader:
    seq: int
    """It has been given the log up to here."""
    run: RunAt | None = None
    """The one that it follows, as it was then."""
    joined: int = 0
    """The poll that was the latest then, whose rows may be older than the reader's own."""
    live: bool = False
    """It is given frames as they are made. Otherwise it catches up from the database."""
    waiting: list[Frame] = field(default_factory=list)
    size: int = 0
    marks: Marks = field(default_factory=dict)
    rest: RunAt | None = None
    """Its run, once that is at rest."""
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def take(self) -> list[Frame]:
        taken, self.waiting, self.size = self.waiting, [], 0
        return taken


class Feed:
    def __init__(
        self, header: Header, outline: Outline, seq: int, unsettled: list[RunAt], last_run: int
    ) -> None:
        self.header, self.outline = header, outline
        self.readers: set[Reader] = set()
        self.seq = self.target = self._began = seq
        """What has been sent, and what is known to be there."""
        self.fold: Fold | None = None if seq else Fold(header, outline)
        """Made when first needed, as most sessions that are watched are idle."""
        self.priming: asyncio.Task[None] | None = None
        self.fault: ErgoError | None = None
        self._stamp: object = None
        self._newcomers: list[Reader] = []
        """Their runs' rows are read again, whether or not anything has changed."""
        self._runs_after = min((one.number - 1 for one in unsettled), default=last_run)
        self.relay_after = self.relay_token = self.own_token = 0
        self._runs = {one.run.id: one.run for one in unsettled}
        self._last_run = last_run
        self._drafts = Drafts()
        self._pending: list[Placed] = []
        self._changes: list[tuple[RunAt, bool, int]] = []
        self._timer: asyncio.TimerHandle | None = None

    @property
    def needs_fold(self) -> bool:
        has_work = self.target > self.seq or bool(self._pending or self._changes)
        return has_work and not (self.fold or self.priming or self.fault)

    def known(self) -> Known:
        numbers = [reader.run.number - 1 for reader in self._newcomers if reader.run]
        runs = None if numbers else self._stamp, min([self._runs_after, *numbers])
        return Known(self.seq, self.fold is not None, *runs, self.relay_after, self.own_token)

    def add(self, reader: Reader) -> None:
        self.readers.add(reader)
        if reader.run:
            self._newcomers.append(reader)

    def attach(self, reader: Reader) -> None:
        """For one that has had the log up to `seq`."""
        queued = (run for run in self._runs.values() if run.status == "queued")
        reader.waiting += [frames.transient(frames.RunChanged(run), run.id) for run in queued]
        reader.waiting += [
            frames.transient(e, e.run_id) for _, e in self._drafts.since(reader.marks)
        ]
        reader.live, reader.marks = True, {}

    def hear(self, placed: Placed) -> None:
        """It waits until the entry that it follows has been sent."""
        if placed[0] < self._began and isinstance(placed[1], Notice) and self.relay_token:
            return  # an old one, relayed for somebody else
        insort(self._pending, placed, key=_PLACE)
        if not self._timer:
            wait = _SECONDS_PER_READER * (len(self.readers) - 1)
            self._timer = asyncio.get_running_loop().call_later(wait, self.advance, [])

    def note_runs(self, news: News, poll: int) -> None:
        if news.runs is None:
            return
        self._stamp = stamp_of(news.state)
        self._newcomers = [reader for reader in self._newcomers if reader.joined >= poll]
        for one in news.runs:
            was = self._runs.get(one.run.id)
            changed = was != one.run if was else one.number > self._last_run
            if not was and one.run.status == "queued":  # a stopped run that had been forgotten
                changed = True
            self._changes.append((one, changed, poll))
            self.target = max(self.target, one.seq)
        self._last_run = max([self._last_run, *(one.number for one in news.runs)])
        kept = [one for one in news.runs if _may_change(one.run, news.state.run_id)]
        self._runs = {one.run.id: one.run for one in kept}
        self._runs_after = min((one.number - 1 for one in kept), default=self._last_run)

    def advance(self, bodies: list[bytes]) -> None:
        """Send these next entries, and all else whose turn has come."""
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if not (fold := self.fold) or self.fault:
            return
        before, marks, burst = self.seq, self._drafts.marks(), self._due(fold)
        try:
            for body in bodies:
                if (entry := parse_entry(body)) is None or entry.seq != self.seq + 1:
                    raise StoreError(f"The log of session {self.header.id} is damaged.")
                if frame := fold.take(entry):
                    self._drafts.settle(frame.event)
                    burst.append(frame)
                self.seq = entry.seq
                burst += self._due(fold)
        except StoreError as error:
            self.fail(error)
        if burst or bodies:
            self._send(burst, before, marks)

    def fail(self, fault: ErgoError) -> None:
        self.fault = fault
        self.wake()

    def wake(self) -> None:
        for reader in self.readers:
            reader.woken.set()

    def close(self) -> None:
        for chore in (self._timer, self.priming):
            if chore:
                chore.cancel()

    def _due(self, fold: Fold) -> list[Frame]:
        due, count = [], bisect(self._pending, self.seq, key=_PLACE)
        fresh = [p for p in self._pending[:count] if not fold.has_overtaken(p[1], p[0])]
        del self._pending[:count]
        for placed in coalesced(fresh):
            if type(event := placed[1]) in PIECES:
                self._drafts.add(placed)
            due.append(frames.transient(event, event.run_id))
        while self._changes and self._changes[0][0].seq <= self.seq:
            one, changed, poll = self._changes.pop(0)
            run = one.run
            if (
                changed
                and run.status != "running"
                and fold.rests.get(run.id) != frames.rest_of(run)
            ):
                due.append(frames.transient(frames.RunChanged(run), run.id))
                if run.first_seq:  # its worker has given up in mid-reply
                    self._drafts.open.clear()
            for reader in self.readers if run.status not in UNDER_WAY else ():
                follows = reader.run and reader.run.number == one.number
                if follows and reader.joined < poll and not reader.rest:
                    reader.rest = one
                    reader.woken.set()
        return due

    def _send(self, burst: list[Frame], before: int, marks: Marks) -> None:
        size = sum(len(frame.data) for frame in burst)
        for reader in self.readers:
            if reader.live and reader.size > PAGE_BYTES:
                reader.live, reader.seq, reader.marks = False, before, marks
            elif reader.live:
                reader.waiting += burst
                reader.size += size
                reader.seq = self.seq
            reader.woken.set()


def _may_change(run: RunInfo, latest: str | None) -> bool:
    return run.status in (*UNDER_WAY, "paused") or (run.status == "stopped" and run.id == latest)

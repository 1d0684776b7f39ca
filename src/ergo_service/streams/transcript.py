"""A session's current branch in one piece, for a client that then streams what follows."""

from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import msgspec
from sqlalchemy import Connection

from ergo_runtime.sessions import entries
from ergo_runtime.sessions.jsonl import parse_entry

from ..records import Shown
from ..storage import logs
from ..storage.database import Database
from .folding import Fold
from .outline import Outline
from .replaying import PAGE_BYTES, Replay

E = TypeVar("E")


class Fork(Shown):
    """A prompt that has alternatives."""

    run_id: str
    heads: list[int]
    """Where each alternative's conversation ends, the oldest prompt first."""
    index: int
    """This branch's place among them."""


class Transcript(Shown, Generic[E]):
    seq: int
    """The `after` with which a stream goes on from here."""
    events: list[E]
    forks: list[Fork]
    earlier: int | None
    """The `before` that gives the runs that were left out, if any were."""


class _Step(NamedTuple):
    follows: int
    """The entry before it on its branch."""
    parent: int | None
    """The same, passing over moves and names. None if it is one of those."""
    run_id: str
    """If it begins a run."""


class _Kind(msgspec.Struct):
    type: str


_kind_of = msgspec.json.Decoder(_Kind).decode
_OUTLINED = {
    kind.__struct_config__.tag for kind in (entries.RunStarted, entries.Branched, entries.Named)
}


class Contents(NamedTuple):
    """Which entries a transcript shows. They are read as it is sent, a page at a time."""

    replay: Replay
    path: list[int]
    without_events: Transcript[None]

    async def json(self, database: Database) -> AsyncIterator[bytes]:
        start, key, end = msgspec.json.encode(self.without_events).partition(b'"events":[')
        piece, comma, wanted = bytearray(start + key), b"", set(self.path)
        fold, last = self.replay.fold, max(self.path, default=0)
        fold.skip_towards(min(self.path, default=0))
        while fold.seq < last:
            for frame in await self.replay.page(database, fold.seq, last):
                if frame.seq in wanted:
                    piece += comma + frame.json
                    comma = b","
            if len(piece) > PAGE_BYTES:
                yield bytes(piece)
                piece.clear()
        yield bytes(piece + end)


def contents(
    db: Connection, header: entries.Header, until: int, runs: int = 0, before: int = 0
) -> Contents:
    """If they aren't 0: only the last `runs` of those that began `before` that entry."""
    outline = Outline()
    steps = _steps(db, header, outline, until)
    path, seq = [], (until := len(steps) - 1)
    while seq:
        if not before or seq < before:
            path.append(seq)
        seq = steps[seq].follows
    path.reverse()
    starts = [at for at, seq in enumerate(path) if steps[seq].run_id]
    earlier = None
    if 0 < runs < len(starts):
        path = path[starts[-runs] :]
        earlier = path[0]
    forks = _forks(steps, path, outline.standing_for(until))
    return Contents(Replay(header, outline), path, Transcript(until, [], forks, earlier))


def _steps(db: Connection, header: entries.Header, outline: Outline, until: int) -> list[_Step]:
    """Most entries are passed over unparsed, as a long log is mostly messages."""
    fold, steps = Fold(header, outline), [_Step(0, None, "")]
    for seq, body in enumerate(islice(logs.bodies(db, header.id), until), 1):
        entry = None
        with suppress(msgspec.DecodeError):
            if _kind_of(body).type in _OUTLINED:
                entry = parse_entry(body)
        fold.skim(seq, entry)
        follows = entry.to if isinstance(entry, entries.Branched) else seq - 1
        parent = outline.standing_for(follows) if fold.tip == seq else None
        run_id = entry.run_id if isinstance(entry, entries.RunStarted) else ""
        steps.append(_Step(follows, parent, run_id))
    return steps


def _forks(steps: list[_Step], path: list[int], tip: int) -> list[Fork]:
    latest: dict[int, int] = {}
    prompts: dict[int | None, list[int]] = {}
    for seq in range(len(steps) - 1, 0, -1):
        if (parent := steps[seq].parent) is not None:
            latest[parent] = max(latest.get(parent, 0), latest.setdefault(seq, seq))
            if steps[seq].run_id:
                prompts.setdefault(parent, []).append(seq)
    forks = []
    for seq in path:
        if steps[seq].run_id and len(rivals := prompts[steps[seq].parent][::-1]) > 1:
            heads = [tip if rival == seq else latest[rival] for rival in rivals]
            forks.append(Fork(steps[seq].run_id, heads, rivals.index(seq)))
    return forks

"""A session's current branch in one piece, for a client that then streams what follows."""

from contextlib import suppress
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Raw
from sqlalchemy import Connection

from ergo_runtime.sessions import entries
from ergo_runtime.sessions.jsonl import parse_entry

from ..records import Shown
from ..storage import logs
from .folding import Fold
from .outline import Outline
from .replaying import PAGE_ENTRIES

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


def transcript(
    db: Connection, header: entries.Header, until: int, runs: int = 0, before: int = 0
) -> Transcript[Raw]:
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
    return Transcript(until, _events(db, header, outline, path), forks, earlier)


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


def _events(db: Connection, header: entries.Header, outline: Outline, path: list[int]) -> list[Raw]:
    fold, wanted, found = Fold(header, outline), set(path), []
    first, last = (path[0], path[-1]) if path else (0, 0)
    fold.skip_towards(first)
    while page := logs.tail(db, header.id, fold.seq, min(PAGE_ENTRIES, last - fold.seq)):
        for entry in page:
            if (frame := fold.take(entry)) and entry.seq in wanted:
                found.append(Raw(frame.json))
    return found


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

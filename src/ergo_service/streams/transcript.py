"""A session's current branch in one piece, for a client that then streams what follows."""

from typing import Generic, NamedTuple, TypeVar

from msgspec import Raw
from sqlalchemy import Connection

from ergo_runtime.sessions import entries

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


class _Step(NamedTuple):
    follows: int
    """The entry before it on its branch."""
    parent: int | None
    """The same, passing over moves and names. None if it is one of those."""
    event: Raw | None
    run_id: str
    """If it begins a run."""


def transcript(db: Connection, header: entries.Header, until: int) -> Transcript[Raw]:
    outline = Outline()
    fold, steps = Fold(header, outline), [_Step(0, None, None, "")]
    while page := logs.tail(db, header.id, fold.seq, min(PAGE_ENTRIES, until - fold.seq)):
        for entry in page:
            follows = entry.to if isinstance(entry, entries.Branched) else entry.seq - 1
            event = Raw(frame.json) if (frame := fold.take(entry)) else None
            parent = outline.standing_for(follows) if fold.tip == entry.seq else None
            run_id = entry.run_id if isinstance(entry, entries.RunStarted) else ""
            steps.append(_Step(follows, parent, event, run_id))
    path, seq = [], fold.seq
    while seq:
        path.append(seq)
        seq = steps[seq].follows
    path.reverse()
    shown = [event for seq in path if (event := steps[seq].event) is not None]
    return Transcript(fold.seq, shown, _forks(steps, path, fold.tip))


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

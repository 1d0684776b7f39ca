"""The replies that are being written, for readers who missed how they began."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from ergo_runtime import events
from ergo_runtime.events import AttemptFailed, Event, TextDelta, ThinkingDelta

Placed = tuple[int, Event]
"""A transient event, with the `seq` of the entry that it follows."""

PIECES = frozenset({TextDelta, ThinkingDelta, AttemptFailed})
TRANSIENT = PIECES | {events.ToolProgress, events.Notice}


@dataclass(slots=True, eq=False)
class Draft:
    pieces: list[Placed] = field(default_factory=list)
    start: int = 0
    """Of the attempt that has not failed."""
    began: float = field(default_factory=time.time)
    relayed: bool = True
    """False once a piece may have been lost on the way, as the rest would then mislead."""


Marks = dict[Draft, int]
"""How many pieces of each a reader has had."""


class Drafts:
    def __init__(self) -> None:
        self.open: dict[int, Draft] = {}
        """By thread."""

    def add(self, placed: Placed) -> Draft:
        event = placed[1]
        if (draft := self.open.get(event.thread)) is None:
            draft = self.open[event.thread] = Draft()
        draft.pieces.append(placed)
        if type(event) is AttemptFailed:
            draft.start = len(draft.pieces)
        return draft

    def settle(self, event: Event | None) -> None:
        """For each durable event."""
        if isinstance(event, events.Replied | events.AgentFinished):
            self.open.pop(event.thread, None)
        elif isinstance(event, events.RunStarted | events.RunResumed | events.Result):
            self.open.clear()

    def marks(self) -> Marks:
        return {draft: len(draft.pieces) for draft in self.open.values()}

    def since(self, marks: Marks) -> list[Placed]:
        drafts = self.open.values()
        return coalesced(p for one in drafts for p in one.pieces[marks.get(one, one.start) :])


def coalesced(pieces: Iterable[Placed]) -> list[Placed]:
    """Neighbouring deltas of one attempt become one."""
    joined = []
    for kind, group in groupby(pieces, _kind):
        alike = list(group)
        if kind and len(alike) > 1:
            text = "".join([event.text for _, event in alike])  # type: ignore[union-attr]
            alike = [(alike[0][0], replace(alike[0][1], text=text))]
        joined += alike
    return joined


def _kind(placed: Placed) -> object:
    event = placed[1]
    if isinstance(event, TextDelta | ThinkingDelta):
        return type(event), event.thread, event.attempt
    return None

"""The replies and tools' outputs that are being written, for readers who missed how they began."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from ergo_runtime import events
from ergo_runtime.events import AttemptFailed, Event, TextDelta, ThinkingDelta, ToolProgress

Placed = tuple[int, Event]
"""A transient event, with the `seq` of the entry that it follows."""

PIECES = frozenset({TextDelta, ThinkingDelta, AttemptFailed, ToolProgress})
TRANSIENT = PIECES | {events.Notice}
OUTPUT_KEPT = 20_000
"""Characters, from the end."""


@dataclass(slots=True, eq=False)
class Draft:
    pieces: list[Placed] = field(default_factory=list)
    start: int = 0
    """Of the attempt that has not failed."""
    began: float = field(default_factory=time.time)
    relayed: bool = True
    """False once a piece may have been lost on the way, as the rest would then mislead."""


@dataclass(slots=True, eq=False)
class Output:
    """Of a call that is under way."""

    after: int
    tail: ToolProgress
    length: int = 0
    relayed: bool = True

    def since(self, had: int) -> Placed:
        return self.after, replace(self.tail, text=self.tail.text[had - self.length :])


Marks = dict[Draft | Output, int]
"""How many pieces, or characters, of each a reader has had."""


class Drafts:
    def __init__(self) -> None:
        self.open: dict[int, Draft] = {}
        """By thread."""
        self._outputs: dict[tuple[int, str], Output] = {}

    def add(self, placed: Placed) -> Draft | Output:
        event = placed[1]
        if isinstance(event, ToolProgress):
            return self._add_output(placed[0], event)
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
        elif isinstance(event, events.ToolFinished):
            self._outputs.pop((event.thread, event.result.tool_call_id), None)
        elif isinstance(event, events.RunStarted | events.RunResumed | events.Result):
            self.open.clear()
            self._outputs.clear()

    def marks(self) -> Marks:
        marks: Marks = {draft: len(draft.pieces) for draft in self.open.values()}
        return marks | {output: output.length for output in self._outputs.values()}

    def since(self, marks: Marks) -> list[Placed]:
        drafts = self.open.values()
        replies = coalesced(p for one in drafts for p in one.pieces[marks.get(one, one.start) :])
        outputs = ((one, marks.get(one, 0)) for one in self._outputs.values())
        return replies + [one.since(had) for one, had in outputs if had < one.length]

    def _add_output(self, after: int, event: ToolProgress) -> Output:
        blank = Output(after, replace(event, text=""))
        output = self._outputs.setdefault((event.thread, event.call_id), blank)
        output.tail = replace(event, text=(output.tail.text + event.text)[-OUTPUT_KEPT:])
        output.after, output.length = after, output.length + len(event.text)
        return output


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

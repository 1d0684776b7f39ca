"""A case's `expect`, and how a run falls short of it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from ...events import Result
from ...resources.document import Node
from ...status import EXIT_CODES
from .matching import Pattern, TextMatch, read_value, shown, value_fits
from .scratch import Scratch
from .trace import Call, Trace

_KEYS = (
    *("calls", "never", "delegations", "withheld", "files"),
    *("status", "text", "error", "output", "unused-replies"),
)
_WITHHELD = ("denied", "waiting", "proposed")
_MOST_LISTED = 12


class Failure(NamedTuple):
    line: int
    message: str


@dataclass(frozen=True, slots=True)
class FileMatch:
    node: Node
    text: TextMatch | None
    """None if there must be no such file."""


class Expectations:
    def __init__(self, node: Node | None, case: Node) -> None:
        fields = self._fields = node.fields(*_KEYS) if node and not node.is_null else {}
        self._line = (node or case).line
        call = ("tool", "agent", "arguments")
        self.calls = self._patterns("calls", *call, "result", "error")
        self.never = self._patterns("never", *call)
        self.withheld = self._patterns("withheld", *call, "state")
        self.delegations = self._patterns("delegations", "agent", "by", "task", "status", "text")
        for patterns, key, choices in (
            (self.withheld, "state", _WITHHELD),
            (self.delegations, "status", tuple(EXIT_CODES)),
        ):
            for pattern in (pattern for pattern in patterns if key in pattern.names):
                pattern.node.entries()[key].choice(choices)
        self.files = {
            name: FileMatch(file, None if file.is_null else TextMatch.read(file))
            for name, file in (fields["files"].entries() if "files" in fields else {}).items()
        }
        self._status = fields["status"].choice(EXIT_CODES) if "status" in fields else None
        self._texts = {k: TextMatch.read(fields[k]) for k in ("text", "error") if k in fields}
        self._output = read_value(fields["output"]) if "output" in fields else None
        self.unused_replies: int = 0
        if unused := fields.get("unused-replies"):
            self.unused_replies = unused.typed(Annotated[int, Meta(ge=0)], "a whole number")
        idle = ("never", "files", "output")  # when empty, these hold of every run
        if all(k == "unused-replies" or (k in idle and not fields[k].content) for k in fields):
            fix = f"Under 'expect', give any of: {', '.join(_KEYS[:-1])}."
            raise (node or case).fault("The case expects nothing.", fix)

    def surprises(self, trace: Trace, *, scripted: bool) -> Iterator[Failure]:
        """Calls that came to nothing. A real model may recover from an error; a script can't."""
        calls = list(trace.calls)
        failed = [call for call in calls if call.state == "failed" and call.by_model]
        errors = [pattern for pattern in self.calls if "error" in pattern.texts]
        for call in _pair(errors, failed)[1] if scripted else ():
            fix = "If that is meant, list it under 'calls' with its 'error'."
            yield Failure(self._line_of("calls"), f"A scripted call failed: {call}. {fix}")
        for call in _pair(self.withheld, [c for c in calls if c.state in _WITHHELD])[1]:
            fix = "If that is meant, list it under 'withheld'."
            yield Failure(self._line_of("withheld"), f"A call was withheld: {call}. {fix}")

    def unmet(self, trace: Trace, result: Result, scratch: Scratch) -> Iterator[Failure]:
        calls = list(trace.calls)
        yield from self._unmet_calls([call for call in calls if call.by_model])
        withheld = [call for call in calls if call.state in _WITHHELD]
        for pattern in _pair(self.withheld, withheld)[0]:
            yield _missing(pattern, "was withheld", "call", calls)
        delegations = [each for each in trace.conversations if each.by]
        for pattern in _pair(self.delegations, delegations)[0]:
            yield _missing(pattern, "was made", "delegation", delegations)
        if "delegations" in self._fields and not self.delegations and delegations:
            message = f"No delegation was expected.{_listing('delegation', delegations)}"
            yield Failure(self._line_of("delegations"), message)
        for name, wanted in self.files.items():
            if fault := _file_fault(name, wanted.text, scratch):
                yield Failure(wanted.node.line, fault)
        waits = any(call.state == "waiting" for call in withheld)
        yield from self._unmet_result(result, "paused" if waits else "completed", scratch)

    def _unmet_calls(self, calls: list[Call]) -> Iterator[Failure]:
        reached: dict[int, int] = {}
        for pattern in self.calls:
            state = "failed" if "error" in pattern.texts else "ran"
            fitting = [call for call in calls if call.state == state and pattern.fits(call)]
            if call := next((c for c in fitting if c.number > reached.get(c.thread, 0)), None):
                reached[call.thread] = call.number
            else:
                verb = f"{state} after those listed before it" if fitting else state
                yield _missing(pattern, verb, "call", calls)
        if "calls" in self._fields and not self.calls and calls:
            yield Failure(self._line_of("calls"), f"No call was expected.{_listing('call', calls)}")
        for pattern in self.never:
            for call in filter(pattern.fits, calls):
                yield Failure(pattern.node.line, f"This was never to be tried: {call}.")

    def _unmet_result(self, result: Result, usual: str, scratch: Scratch) -> Iterator[Failure]:
        if result.status != (status := self._status or usual):
            why = scratch.portable(result.error or "")
            message = f"The status is {result.status}, not {status}. {why}".rstrip()
            yield Failure(self._line_of("status"), message)
        for key, match in self._texts.items():
            if not match.fits(text := scratch.portable(getattr(result, key))):
                message = f"Expected that the {key} {match}. It is {shown(text)}."
                yield Failure(self._line_of(key), message)
        output = scratch.portable(result.output)
        if self._output and not value_fits(self._output, output):
            message = f"Expected the output {shown(self._output.value())}. It is {shown(output)}."
            yield Failure(self._output.line, message)

    def _patterns(self, key: str, *keys: str) -> list[Pattern]:
        items = self._fields[key].items() if key in self._fields else []
        return [Pattern.read(item, *keys) for item in items]

    def _line_of(self, key: str) -> int:
        return self._fields[key].line if key in self._fields else self._line


def _pair(patterns: Sequence[Pattern], things: Sequence[Any]) -> tuple[list[Pattern], list[Any]]:
    """Gives each pattern a thing of its own, if that can be done. Returns what is left of both."""
    owners: dict[int, Pattern] = {}

    def place(pattern: Pattern, tried: set[int]) -> bool:
        fitting = [n for n, thing in enumerate(things) if n not in tried and pattern.fits(thing)]
        tried.update(fitting)
        for number in sorted(fitting, key=owners.__contains__):
            if number not in owners or place(owners[number], tried):
                owners[number] = pattern
                return True
        return False

    unplaced = [pattern for pattern in patterns if not place(pattern, set())]
    return unplaced, [thing for number, thing in enumerate(things) if number not in owners]


def _missing(pattern: Pattern, verb: str, kind: str, things: Sequence[Any]) -> Failure:
    key, name = next(iter(pattern.names.items()))
    nearest_first = sorted(things, key=lambda thing: getattr(thing, key).lower() != name)
    message = f"No {kind} like {pattern} {verb}.{_listing(kind, nearest_first)}"
    return Failure(pattern.node.line, message)


def _listing(kind: str, things: Iterable[Any]) -> str:
    things = list(things)
    lines = [f"\n  {thing}" for thing in things[:_MOST_LISTED]]
    if len(things) > _MOST_LISTED:
        lines.append(f"\n  and {len(things) - _MOST_LISTED:,} more")
    return f" The {kind}s were:{''.join(lines)}" if things else f" There were no {kind}s."


def _file_fault(name: str, wanted: TextMatch | None, scratch: Scratch) -> str | None:
    path = scratch.workspace / name
    if wanted is None:
        return f"{name} should not be there." if os.path.lexists(path) else None
    if not (os.path.isfile(path) and path.resolve().is_relative_to(scratch.workspace)):
        return f"{name} is not a file in the workspace."
    text = scratch.portable(path.read_bytes().decode(errors="replace"))
    return None if wanted.fits(text) else f"Expected that {name} {wanted}. It is {shown(text)}."

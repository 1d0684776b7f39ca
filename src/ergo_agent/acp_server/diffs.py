"""From our unified diff to the protocol's, which is a text before and a text after."""

import re
from contextlib import suppress
from io import StringIO
from typing import NamedTuple

from ergo_runtime.errors import ToolError
from ergo_runtime.tools.files import open_regular

from .wire import Json

_WHOLE_BYTES = 1 << 20
_RANGES = re.compile(r"@@ -(\d+),(\d+) \+(\d+),(\d+) @@\n")
OLD, NEW = 0, 1


class Hunk(NamedTuple):
    """Each field has the old side, then the new."""

    starts: tuple[int, int]
    """Counted from 0."""
    lines: tuple[list[str], list[str]]


def hunks_of(diff: str) -> list[Hunk]:
    """None at all unless it is whole: it may be cut, or be only a remark."""
    hunks: list[Hunk] = []
    sides: tuple[int, ...] = ()
    for line in _lines(diff)[2:]:
        if found := _RANGES.fullmatch(line):
            old, old_count, new, new_count = map(int, found.groups())
            hunks.append(Hunk((old - bool(old_count), new - bool(new_count)), ([], [])))
        elif hunks and line[0] == "\\":  # the line before has no newline
            for side in sides:
                hunks[-1].lines[side][-1] = hunks[-1].lines[side][-1][:-1]
        elif hunks and (sides := {" ": (OLD, NEW), "-": (OLD,), "+": (NEW,)}.get(line[0], ())):
            for side in sides:
                hunks[-1].lines[side].append(line[1:])
        else:
            return []
    return hunks


def diff_content(path: str, diff: str, on_disk: int | None) -> list[Json]:
    """Of the whole file if it still is the side `on_disk`, and otherwise one for each hunk."""
    hunks = hunks_of(diff)
    if hunks and on_disk is not None:
        hunks = _whole(path, hunks, on_disk) or hunks
    created = diff.startswith("--- /dev/null\n")
    return [
        {
            "type": "diff",
            "path": path,
            "oldText": None if created else "".join(hunk.lines[OLD]),
            "newText": "".join(hunk.lines[NEW]),
        }
        for hunk in hunks
    ]


def _whole(path: str, hunks: list[Hunk], side: int) -> list[Hunk]:
    data = None
    with suppress(OSError, ToolError), open_regular(path, path) as file:
        data = file.read(_WHOLE_BYTES + 1)
    if data is None or len(data) > _WHOLE_BYTES:
        return []
    present, other, at = _lines(data.decode(errors="replace")), [], 0
    for hunk in hunks:
        start, own = hunk.starts[side], hunk.lines[side]
        if present[start : start + len(own)] != own:
            return []
        other += [*present[at:start], *hunk.lines[1 - side]]
        at = start + len(own)
    other += present[at:]
    return [Hunk((0, 0), (other, present) if side == NEW else (present, other))]


def _lines(text: str) -> list[str]:
    return StringIO(text, newline="\n").readlines()

"""Unified diffs in linear time. They are always correct, and not always the shortest."""

from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from .files import is_binary
from .listing import one_line

MAX_DIFF_BYTES = 100 * 1024
MAX_COMPARED_LINES = 2_000_000
_CONTEXT = 3
_BLOCK = 1 << 16


class _Gap(NamedTuple):
    """Old lines that give way to new lines."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    """`before` is None for a new file."""
    name = one_line(name).lstrip("/")
    header = f"--- {'/dev/null' if before is None else f'a/{name}'}\n+++ b/{name}\n"
    if before == after:
        return ""
    if is_binary(before or b"") or is_binary(after):
        return f"{header}[Binary content is not shown.]\n"
    skipped, *parts = _changed_parts(before or b"", after)
    if any(part.count(b"\n") > MAX_COMPARED_LINES for part in parts):
        return f"{header}[The change spans over {MAX_COMPARED_LINES:,} lines, and is not shown.]\n"
    old, new = (BytesIO(part).readlines() for part in parts)
    # Runs of three equal lines come first, since a lone blank line or brace is often chance.
    whole = _Gap(0, len(old), 0, len(new))
    gaps = [fine for rough in _gaps(old, new, whole, 3) for fine in _gaps(old, new, rough, 1)]
    body = bytearray()
    for line in _hunks(old, new, gaps, skipped):
        body += line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        if len(body) > MAX_DIFF_BYTES:
            removed = sum(gap.old_end - gap.old_start for gap in gaps)
            body[MAX_DIFF_BYTES:] = (
                f"\n[The diff is cut here, at {MAX_DIFF_BYTES // 1024} KiB. The whole change "
                f"removes {removed:,} and adds {removed + len(new) - len(old):,} lines.]\n"
            ).encode()
            break
    return header + body.decode(errors="replace")


def _changed_parts(old: bytes, new: bytes) -> tuple[int, bytes, bytes]:
    """Without most of the lines that both begin and end with, and how many went from the start."""
    shared, head, tail = min(len(old), len(new)), 0, 0
    while tail + _BLOCK < shared and new.endswith(
        old[-tail - _BLOCK : -tail or None], 0, len(new) - tail
    ):
        tail += _BLOCK
    while head + 2 * _BLOCK < shared - tail and new.startswith(old[head : head + _BLOCK], head):
        head += _BLOCK
    end = len(old) - tail
    for _ in range(_CONTEXT + 1):  # out to whole lines, and those that a hunk shows
        head = old.rfind(b"\n", 0, max(head - 1, 0)) + 1
        end = old.find(b"\n", end) + 1 or len(old)
    return old.count(b"\n", 0, head), old[head:end], new[head : end + len(new) - len(old)]


def _gaps(old: list[bytes], new: list[bytes], within: _Gap, run: int) -> Iterator[_Gap]:
    i, old_end, j, new_end = within
    while i < old_end and j < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    while i < old_end or j < new_end:
        if i < old_end and j < new_end and old[i] == new[j]:
            i, j = i + 1, j + 1
            continue
        next_i, next_j = _rejoin(old, new, _Gap(i, old_end, j, new_end), run)
        yield _Gap(i, next_i, j, next_j)
        i, j = next_i, next_j


def _rejoin(old: list[bytes], new: list[bytes], rest: _Gap, run: int) -> tuple[int, int]:
    """The nearest places where both sides have the same run. It costs what it skips."""
    i, old_end, j, new_end = rest
    in_old: dict[tuple[bytes, ...], int] = {}
    in_new: dict[tuple[bytes, ...], int] = {}
    if i == old_end or j == new_end:
        return old_end, new_end
    while i + run <= old_end or j + run <= new_end:
        if i + run <= old_end:
            if (lines := tuple(old[i : i + run])) in in_new:
                return i, in_new[lines]
            in_old.setdefault(lines, i)
        if j + run <= new_end:
            if (lines := tuple(new[j : j + run])) in in_old:
                return in_old[lines], j
            in_new.setdefault(lines, j)
        i, j = i + 1, j + 1
    return old_end, new_end


def _hunks(old: list[bytes], new: list[bytes], gaps: list[_Gap], skipped: int) -> Iterator[bytes]:
    groups: list[list[_Gap]] = []
    for gap in gaps:
        if groups and gap.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(gap)
        else:
            groups.append([gap])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        at = first.old_start - lead
        yield b"@@ -%b +%b @@\n" % (
            _range(skipped + at, skipped + last.old_end + trail),
            _range(skipped + first.new_start - lead, skipped + last.new_end + trail),
        )
        for gap in group:
            yield from (b" " + line for line in old[at : gap.old_start])
            yield from (b"-" + line for line in old[gap.old_start : gap.old_end])
            yield from (b"+" + line for line in new[gap.new_start : gap.new_end])
            at = gap.old_end
        yield from (b" " + line for line in old[at : at + trail])


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + 1 if end > start else start, end - start)

"""Text that a human must judge: nothing in it is invisible, and none of it can pass for ours."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

# Python calls these printable, but they draw nothing.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_PADDING = re.compile(r"[ \t]{41,}|\t{11,}")
_STACKED_MARKS = 3
_BLANK_LINES = 3


class Row(NamedTuple):
    """A line on the screen. `text` holds no control character."""

    margin: str
    text: str
    style: str = ""
    prose: bool = False
    """It may be broken at spaces. In a command or a diff, every space counts."""


def literal(text: str) -> str:
    """One line, with each control, odd space or invisible character spelled out."""
    text = _PADDING.sub(lambda found: f"⟨{len(found[0]):,} blanks⟩", text).expandtabs(4)
    return text if text.isascii() and text.isprintable() else "".join(_spelled(text))


def _spelled(text: str) -> Iterator[str]:
    marks, before = 0, " "
    for char in text:
        category = unicodedata.category(char)
        marks = marks + 1 if category in ("Mn", "Me") else 0
        as_emoji = char == "\ufe0f" and unicodedata.category(before) == "So"
        blank = _BLANKS.match(char) and not as_emoji
        hidden = blank or marks > _STACKED_MARKS or not char.isprintable()
        yield ascii(char)[1:-1] if hidden else char
        before = char


def quoted(lines: Iterable[str], style: str = "", *, prose: bool = False) -> Iterator[Row]:
    """Behind a bar, with long runs of empty lines counted instead of shown."""
    for empty, group in groupby(lines, lambda line: not line.strip(" \t")):
        run = list(group)
        if empty and len(run) > _BLANK_LINES:
            run = [f"⟨{len(run):,} empty lines⟩"]
        yield from (Row("    | ", literal(line), style, prose) for line in run)


def fitted(rows: Iterable[Row], columns: int | None) -> Iterator[Row]:
    """Broken by us, since the terminal would start a further line at the left edge."""
    for row in rows:
        if (
            columns is None
            or not row.text
            or (row.text.isascii() and len(row.margin + row.text) < columns)
        ):
            yield row
            continue
        hanging = row.margin if "|" in row.margin else " " * len(row.margin)
        further = (hanging if row.prose else "") or "    ↪ "
        margin, start = row.margin, 0
        while start < len(row.text):
            end = _end_of_line(row.text, start, max(8, columns - len(margin) - 1))
            if row.prose and end < len(row.text):
                end = row.text.rfind(" ", start + 1, end) + 1 or end
            yield Row(margin, row.text[start:end], row.style)
            margin, start = further, end


def _end_of_line(text: str, start: int, room: int) -> int:
    for at, char in enumerate(text[start : start + room + 1], start):
        # Terminals differ on emoji, so a modifier counts as a cell: too short a line is harmless.
        room -= 2 if char > "\u10ff" and unicodedata.east_asian_width(char) in "WF" else 1
        if room < 0:
            return at
    return len(text)


def joined(rows: Iterable[Row]) -> str:
    return "\n".join(row.margin + row.text for row in rows)


def as_text(rows: Iterable[Row], descriptor: int) -> str:
    """Fitted to the terminal, if that is where the descriptor leads."""
    columns = (os.get_terminal_size(descriptor).columns or 80) if os.isatty(descriptor) else None
    return joined(fitted(rows, columns))


def fenced(text: str, language: str = "") -> str:
    """For a reader of Markdown, which would hide or act on parts of the text."""
    fence = "`" * (max(map(len, re.findall("`{3,}", text)), default=2) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"

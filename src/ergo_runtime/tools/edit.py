"""The `edit` tool."""

import re
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from ..errors import ToolError
from . import files
from .changes import Target, make_change, preview_change
from .context import ToolContext
from .contract import Preview, Reply, tool
from .listing import counted

# Each stands for one character, so that columns stay as they are.
_LOOKALIKES = {
    "'": "\u2018\u2019\u201a\u201b",
    '"': "\u201c\u201d\u201e\u201f",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    " ": "\u00a0\u2009\u202f",
}
_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]++\n")
_PLACES_NAMED = 5


class Edit(Struct, rename="camel", forbid_unknown_fields=True):
    old_text: str
    new_text: str


def _preview(context: ToolContext, path: str, edits: list[Edit]) -> Preview:
    return preview_change(context, path, partial(_revise, edits))


@tool(tier="reversible", writes="path", preview=_preview)
def edit(context: ToolContext, path: str, edits: list[Edit]) -> Reply:
    """Replace exact pieces of text in a file.
    Every `oldText` must occur once in the file as it is now, and no two may overlap.
    If one edit fails, none is made.

    Args:
        path: The file, absolute or relative to the workspace.
        edits: Copy each `oldText` from the file, with just enough around it to be unique.
    """
    return make_change(context, path, partial(_revise, edits))


class _Span(NamedTuple):
    start: int
    end: int
    line: int
    """Where it starts, counted from 0."""


class _View:
    """The file's text with some differences evened out. Lines and columns are the original's."""

    def __init__(self, text: str, original: str) -> None:
        self.text, self._original_text = text, original

    def find(self, needle: str, then: str = "") -> list[_Span]:
        """The first few places in the original where the needle stands, with `then` after it."""
        text, spans, at = self.text + then, list[_Span](), -1
        while len(spans) <= _PLACES_NAMED and (at := text.find(needle + then, at + 1)) >= 0:
            start, line = self._original(at)
            spans.append(_Span(start, self._original(at + len(needle))[0], line))
        return spans

    def _original(self, offset: int) -> tuple[int, int]:
        line = self.text.count("\n", 0, offset)
        column = offset - self.text.rfind("\n", 0, offset) - 1
        return _line_start(self._original_text, line) + column, line


class _Document:
    def __init__(self, data: bytes) -> None:
        # Bytes that are not UTF-8 match nothing, and come back unchanged.
        self.text = data.decode(errors="surrogateescape")
        self._exact = _View(_with_lf(self.text), self.text)

    @cached_property
    def _loose(self) -> _View:
        return _View(_loosened(self._exact.text), self.text)

    def find(self, old: str) -> list[_Span]:
        old = _with_lf(old)
        if (spans := self._exact.find(old)) or old.isspace():
            return spans
        old = _loosened(old)
        # Spaces at the very end are trailing only if the file's line ends there too.
        return self._loose.find(old) or self._loose.find(old.rstrip(" \t\r"), then="\n")

    def ending_at(self, line: int) -> str:
        """A last line that has no ending takes that of the line before."""
        next_start = self.text.rfind("\n", 0, _line_start(self.text, line + 1)) + 1
        return "\r\n" if self.text.endswith("\r\n", 0, next_start) else "\n"


def _line_start(text: str, line: int) -> int:
    """Or the text's end. Found by halving, as a list of all starts can be many times the file."""
    low, high = 0, len(text) if line else 0
    while high - low > 1:
        middle = (low + high) // 2
        if (passed := text.count("\n", low, middle)) < line:
            low, line = middle, line - passed
        else:
            high = middle
    return high


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _loosened(text: str) -> str:
    for plain, lookalikes in _LOOKALIKES.items():
        for lookalike in lookalikes:
            text = text.replace(lookalike, plain)
    return _TRAILING_SPACE.sub("\n", text)


def _revise(edits: list[Edit], target: Target) -> tuple[bytes, str]:
    if not edits:
        raise target.error("`edits` is empty.", "Give at least one `oldText` and `newText`.")
    if not target.exists:
        raise target.error("There is no such file.", "Check the path, or create it with `write`.")
    if target.data is None:
        limit = files.MAX_EDIT_BYTES // 2**20
        raise target.error(f"The file is over {limit} MB.", "Change it with a shell command.")
    if files.is_binary(target.data):
        raise target.error("The file is binary.", "Change it with a program made for it.")
    document = _Document(target.data)
    found = sorted(
        (_locate(document, change.old_text, number, target), number, change.new_text)
        for number, change in enumerate(edits, 1)
    )
    for (earlier, first, _), (later, second, _) in pairwise(found):
        if later.start < earlier.end:
            cause = f"Edits {first} and {second} overlap at line {later.line + 1}."
            raise _refusal(target, cause, "Merge them into one.")
    pieces, at = [], 0
    for span, _, new in found:
        ending = document.ending_at(span.line)
        pieces += [document.text[at : span.start], _with_lf(new).replace("\n", ending)]
        at = span.end
    after = "".join([*pieces, document.text[at:]]).encode(errors="surrogateescape")
    if after == target.data:
        raise target.error("The edits would change nothing.", "Check `newText`.")
    return after, f"Made {counted(len(edits), 'edit')} in {target.shown}."


def _locate(document: _Document, old: str, number: int, target: Target) -> _Span:
    subject = f"The `oldText` of edit {number}"
    if not old:
        raise _refusal(target, f"{subject} is empty.", "To insert, include the text next to it.")
    spans = document.find(old)
    if len(spans) == 1:
        return spans[0]
    if spans:
        lines = ", ".join(str(span.line + 1) for span in spans[:_PLACES_NAMED])
        more = " and later" if len(spans) > _PLACES_NAMED else ""
        cause = f"{subject} occurs more than once, at lines {lines}{more}."
        raise _refusal(target, cause, "Add nearby text to make it unique.")
    if old.endswith("\n") and _with_lf(document.text).endswith(_with_lf(old)[:-1] or "\n"):
        cause = f"{subject} ends in a newline, but the file's last line has none."
        raise _refusal(target, cause, "Leave that newline out.")
    fix = "Read the file and copy the text exactly, indentation included."
    if "\ufffd" in old:
        fix = "Leave out \ufffd, which stands for bytes that are not UTF-8."
    elif (opening := old.strip().partition("\n")[0].strip()) and (near := document.find(opening)):
        fix = f"Its first line is at line {near[0].line + 1}. {fix}"
    raise _refusal(target, f"{subject} is not in the file.", fix)


def _refusal(target: Target, cause: str, fix: str) -> ToolError:
    return target.error(f"{cause} No edit was made.", fix)

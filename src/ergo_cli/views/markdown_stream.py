"""Markdown that arrives in pieces. Each finished block is rendered once, however long the text."""

import re
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table

from ergo_runtime.text import printable

_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")
_ITEM = re.compile(r"[-*+] |\d{1,9}[.)] ")
_LONGEST_LIVE_LINE = 2000
_LONG_BLOCK = 200

# rich would drop `<T>` as HTML, and an entity can spell a control character.
_parse = (
    MarkdownIt(options_update={"html": False})
    .enable(["strikethrough", "table"])
    .disable("entity")
    .parse
)


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"  # rich would cut a long path short
            yield table


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """With no padding, so that it can be copied as it is."""
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme=self.theme, word_wrap=True)


class _Markdown(Markdown):
    elements: ClassVar = {
        **Markdown.elements,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }


def render(text: str, console: Console, style: Style | None = None) -> list[list[Segment]]:
    """Without the blank lines that rich puts around some blocks, so that pieces join evenly."""
    markdown = _Markdown("", hyperlinks=False, code_theme="ansi_dark")
    markdown.parsed = _parse(printable(text, keep_direction=True))
    lines = console.render_lines(markdown, pad=False)
    if style:
        lines = [list(Segment.apply_style(line, style)) for line in lines]
    filled = [number for number, line in enumerate(lines) if any(s.text.strip() for s in line)]
    return lines[filled[0] : filled[-1] + 1] if filled else []


class MarkdownStream:
    def __init__(self) -> None:
        self._finished: list[str] = []
        self._lines: list[str] = []
        self._partial: list[str] = []
        self._fence: re.Match[str] | None = None
        self._begun = False

    def feed(self, text: str) -> None:
        self._begun = True
        *ends, rest = text.split("\n")
        for end in ends:
            self._add_line("".join([*self._partial, end]))
            self._partial = []
        self._partial.append(rest)

    def take_finished(self) -> str:
        finished, self._finished = "\n".join(self._finished), []
        return finished

    def take_all(self) -> str:
        text = "\n".join([*self._finished, *self._lines, "".join(self._partial)])
        self._finished, self._lines, self._partial, self._fence = [], [], [], None
        self._begun = False
        return text

    def discard(self) -> bool:
        """Whether there was anything, here or already taken."""
        begun = self._begun
        self.take_all()
        return begun

    def tail(self, lines: int) -> str:
        """The end of the block that is still open."""
        self._partial = ["".join(self._partial)]
        shown = [*self._lines[-lines:], *self._partial]
        if self._fence and self._fence.string not in shown:
            shown.insert(0, self._fence.string)
        return "\n".join(line[-_LONGEST_LIVE_LINE:] for line in shown)

    def _break_before(self, line: str) -> None:
        """Finish a part of a long block, since rendering it all at its end would stall the keys."""
        overdue = len(self._lines) >= 5 * _LONG_BLOCK
        if self._fence and (overdue or not self._lines[-1].strip()):
            if self._fence.start(1) == 0:  # else it belongs to a list item
                self._finished += [*self._lines, self._fence[1]]
                self._lines = [self._fence.string]
        elif not self._fence and (_ITEM.match(line) or (overdue and line[:1].strip())):
            head = self._lines[:2] if self._lines[1].lstrip("|: ").startswith("--") else []
            self._finished += [*self._lines, ""]
            self._lines = head  # a table's

    def _add_line(self, line: str) -> None:
        # An indented line may still belong to the list item above.
        if not self._fence and self._lines and not self._lines[-1].strip() and line[:1].strip():
            self._finished += self._lines
            self._lines = []
        elif len(self._lines) >= _LONG_BLOCK:
            self._break_before(line)
        self._lines.append(line)
        if fence := _FENCE.fullmatch(line):
            if not self._fence:
                self._fence = fence
            elif fence[1].startswith(self._fence[1]) and not fence[2].strip():
                self._fence = None

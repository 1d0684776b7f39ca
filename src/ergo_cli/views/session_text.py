"""Saved sessions as plain text."""

import shutil
from collections.abc import Iterator, Sequence

from ergo_agent.branches import Branch
from ergo_agent.exporting.heading import facts, title
from ergo_agent.exporting.transcript import Item, body, file_label
from ergo_agent.session_index import SessionSummary
from ergo_agent.views.wording import one_line
from ergo_runtime.text import excerpt

_LINES, _CHARACTERS, _DEEPEST = 6, 600, 12
_MARKS = {"call": "→ ", "delegate": "delegate "}


def table(summaries: Sequence[SessionSummary], *, with_folders: bool) -> str:
    rows = [
        f"{summary.id}  {summary.updated.astimezone():%Y-%m-%d %H:%M}  {summary.status:9}  "
        for summary in summaries
    ]
    room = max(30, shutil.get_terminal_size((160, 0)).columns - len(rows[0]))
    for at, summary in enumerate(summaries):
        name = f"[{summary.name}] " if summary.name else ""
        folder = f"{summary.cwd}: " if with_folders else ""
        rows[at] += one_line(f"{name}{folder}{summary.prompt}", room)
    return "\n".join(rows)


def tree(branches: Sequence[Branch]) -> str:
    lines = []
    for branch in branches:
        start = f"after {branch.after}" if branch.after else "from the start"
        span = "nothing yet" if branch.head == branch.after else f"ends at {branch.head}"
        indent = "  " * min(branch.depth, _DEEPEST)
        mark = "*" if branch.current else " "
        lines.append(f"{mark} {indent}{start}, {span}  {one_line(branch.prompt, 60)}".rstrip())
    return "\n".join(lines)


def conversation(summary: SessionSummary, items: Sequence[Item], *, full: bool) -> str:
    head = [title(summary), *(f"{name}: {value}" for name, value in facts(summary).items()), ""]
    return "\n".join([*head, *_lines(items, "", len(str(summary.entries)), full)])


def _lines(items: Sequence[Item], indent: str, width: int, full: bool) -> Iterator[str]:
    """Only a first line has a number, so no text can pass for an entry."""
    for item in items:
        text = "\n".join(filter(None, [body(item), item.diff, *map(file_label, item.files)]))
        lines = text.rstrip().split("\n")
        if not full and item.kind not in ("user", "assistant"):
            more = [f"… {len(lines) - _LINES:,} more lines"] if len(lines) > _LINES + 1 else []
            shown = lines[:_LINES] if more else lines
            lines = [*(excerpt(line, _CHARACTERS) for line in shown), *more]
        label = _MARKS.get(item.kind, "") + one_line(item.title, 80)
        first = f": {lines.pop()}" if len(lines) == 1 and text else ""
        yield f"{item.seq:{width}}  {indent}{label}{first}"
        yield from (f"{'':{width}}  {indent}│ {line}".rstrip() for line in lines if text)
        yield from _lines(item.items, f"{indent}  ", width, full)

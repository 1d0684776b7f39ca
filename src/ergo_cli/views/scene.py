"""A run as a terminal shows it: lines that are finished, and below them those that still change."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from rich.console import Console, RenderableType
from rich.segment import Segment, SegmentLines
from rich.style import Style
from rich.text import Text

from ergo_agent.views import wording
from ergo_agent.views.literal import Row, fitted
from ergo_agent.views.requests import diff_rows
from ergo_runtime import events
from ergo_runtime.messages import ToolCall
from ergo_runtime.sessions.session import PLAN_TOOL
from ergo_runtime.text import excerpt, printable

from .agent_tree import AgentTree
from .markdown_stream import MarkdownStream, render

_DIFF_LINES = 60
_OUTPUT_LINES = 4
_PROMPT_LINES = 20
_TODO_LINES = 6
_THOUGHT = Style(dim=True, italic=True)

Todos = Sequence[Mapping[str, Any]]


class Scene:
    """Unless it `speaks`, the entry agent's words are left out, for a pipe to get."""

    def __init__(self, console: Console, *, speaks: bool = True) -> None:
        self._console, self._speaks = console, speaks
        self._tree, self._stream = AgentTree(), MarkdownStream()
        self._thinking = False
        self._tail: tuple[object, list[list[Segment]]] = (None, [])
        self._calls: dict[str, ToolCall] = {}
        self._todos: dict[int, Todos] = {}
        """Each thread's, with the latest to change last."""
        self._asked_diffs: set[str] = set()
        self._finished: list[RenderableType] = []
        self.spaced = True
        """Whether the last finished line is empty."""

    def show(self, event: events.Event) -> None:
        self._tree.update(event)
        speaking = event.thread == 0 and self._speaks
        match event:
            case events.TextDelta(text=text) | events.ThinkingDelta(text=text):
                if speaking:
                    self._feed(text, isinstance(event, events.ThinkingDelta))
            case events.Replied(message=message):
                self._calls.update({b.id: b for b in message.content if isinstance(b, ToolCall)})
                if speaking:
                    self._add_streamed(self._stream.take_all())
            case events.AttemptFailed():
                if speaking and self._stream.discard():
                    self._add(event, "! ", "That reply broke off, and is discarded.", "yellow")
                if event.retry_in is not None:
                    self.say(wording.retry_notice(event), "yellow")
            case events.ModelChanged():
                self.say(wording.switch_notice(event), "yellow")
            case events.MessageDelivered(text=text):
                self.add_prompt(text)
            case events.Compacted():
                self._add(event, "≡ ", wording.compaction_notice(event), "cyan")
            case events.RunResumed():
                self._calls.update({call.id: call for call in event.open_calls})
            case events.ToolStarted(call=call):
                self._calls[call.id] = call
            case events.ToolFinished():
                self._add_result(event)
            case events.AgentStarted(task=task):
                self._add(event, "→ ", wording.one_line(task), "cyan")
            case events.AgentFinished(status=status, error=error):
                self._todos.pop(event.thread, None)
                style = "red" if error else "cyan"
                self._add(event, "← ", wording.one_line(error or status), style)
            case events.Proposed(proposal=proposal):
                self._add(event, "? ", f"proposed, not run: ergo apply {proposal.id}", "yellow")
            case events.Reported(report=events.Plan() as plan):
                self._todos.pop(event.thread, None)
                self._todos[event.thread] = wording.plan_todos(plan)
            case events.Reported(report=events.OwnCall(status="completed" | "failed") as own):
                if speaking:
                    self._add_streamed(self._stream.take_all())
                mark, style = ("✗ ", "red") if own.status == "failed" else ("✓ ", "green")
                self._add(event, mark, wording.own_call_line(own), style)
            case events.Notice(text=text):
                self.say(text, "yellow")
            case events.Result():
                self.end()

    def end(self) -> None:
        """Nothing is under way any more."""
        self._add_streamed(self._stream.take_all())
        if todos := self._todos.get(0):
            self.add(*_todo_lines(todos, len(todos)))
        self._tree, self._todos, self._calls, self._asked_diffs = AgentTree(), {}, {}, set()

    def asking(self, approval: events.Approval) -> None:
        """Its diff is about to be shown, and need not be shown again with the result."""
        self._asked_diffs.add(approval.diff or "")
        self.gap()

    def add(self, *lines: RenderableType) -> None:
        self._finished += lines
        self.spaced = False

    def gap(self) -> None:
        if not self.spaced:
            self.add("")
            self.spaced = True

    def say(self, text: str, style: str = "") -> None:
        self.add(Text(printable(text), style))

    def add_prompt(self, text: str) -> None:
        lines = text.strip().replace("\r\n", "\n").split("\n")
        rows = [
            Row("  " if number else "> ", _as_typed(line), "bold cyan", prose=True)
            for number, line in enumerate(lines[:_PROMPT_LINES])
        ]
        self.gap()
        self.add(self.drawn([*rows, *_more(len(lines) - _PROMPT_LINES)]))
        self.gap()

    def add_markdown(self, text: str, style: Style | None = None) -> None:
        if text.strip():
            self.gap()
            self.add(SegmentLines(render(text, self._console, style), new_lines=True))
            self.gap()

    def drawn(self, rows: Iterable[Row]) -> SegmentLines:
        lines = [
            [
                Segment(row.margin, Style(dim=True)),
                Segment(row.text, Style.parse(row.style or "none")),
            ]
            for row in fitted(rows, self._console.width)
        ]
        return SegmentLines(lines, new_lines=True)

    def take_finished(self) -> list[RenderableType]:
        self._add_streamed(self._stream.take_finished())
        finished, self._finished = self._finished, []
        return finished

    def changing(self, height: int) -> list[list[Segment]]:
        """At most `height` lines."""
        self._add_streamed(self._stream.take_finished())
        todos = next(reversed(self._todos.values()), ())
        status = [*_todo_lines(todos, _TODO_LINES), *self._tree.lines()][-height:]
        room = height - len(status)
        key = (self._stream.tail(room) if room > 0 else "", self._console.width, self._thinking)
        if key != self._tail[0]:
            self._tail = key, render(key[0], self._console, _THOUGHT if self._thinking else None)
        below = [line for text in status for line in self._console.render_lines(text, pad=False)]
        return [*self._tail[1][-room:], *below]

    def _feed(self, text: str, thinking: bool) -> None:
        if thinking != self._thinking:
            self._add_streamed(self._stream.take_all())
            self._thinking = thinking
        self._stream.feed(text)

    def _add_streamed(self, text: str) -> None:
        self.add_markdown(text, _THOUGHT if self._thinking else None)

    def _add(self, event: events.Event, mark: str, text: str, style: str, aside: str = "") -> None:
        who = f"{wording.one_line(event.agents[-1])}: " if event.thread else ""
        indent = "  " * (len(event.agents) - 1)
        line = Text.assemble(indent, (mark, style), (who, "dim"), text)
        line.truncate(self._console.width - len(aside), overflow="ellipsis")
        self.add(line.append(aside, "dim"))

    def _add_result(self, event: events.ToolFinished) -> None:
        result, details = event.result, event.result.details or {}
        call = self._calls.pop(result.tool_call_id, ToolCall(result.tool_name, {}))
        summary, indent = wording.call_summary(call), "  " * len(event.agents)
        aside = wording.SANDBOXED if self._tree.was_confined(call.id) else ""
        if result.is_error:
            self._add(
                event, "✗ ", summary, "yellow" if wording.was_withheld(result) else "red", aside
            )
        elif (todos := wording.todos_of(result)) is not None:
            self._todos.pop(event.thread, None)
            self._todos[event.thread] = todos
            if call.name == PLAN_TOOL:
                self._add(event, "✓ ", "The plan is accepted.", "green")
        elif call.name != "subagent":
            self._add(event, "✓ ", summary, "green", aside)
        if call.name == "bash" and not event.thread and not wording.was_withheld(result):
            for line in result.text.rstrip().rsplit("\n", _OUTPUT_LINES)[-_OUTPUT_LINES:]:
                text = indent + wording.one_line(line)
                self.add(Text(text, "dim", no_wrap=True, overflow="ellipsis"))
        elif result.is_error:
            self.add(self.drawn([Row(indent, wording.failure_summary(result), "dim", prose=True)]))
        if isinstance(diff := details.get("diff"), str) and diff not in self._asked_diffs and diff:
            rows = list(fitted(diff_rows(diff), self._console.width))
            self.add(self.drawn([*rows[:_DIFF_LINES], *_more(len(rows) - _DIFF_LINES)]))


def _as_typed(line: str) -> str:
    return printable(excerpt(line, 2000), keep_direction=True).expandtabs(4)


def _more(lines: int) -> list[Row]:
    return [Row("    ", f"… {lines:,} more lines", "dim")] if lines > 0 else []


def _todo_lines(todos: Todos, limit: int) -> list[Text]:
    """A long list shows the part around the first open item."""
    current = next((n for n, item in enumerate(todos) if not item["done"]), len(todos))
    start = max(0, min(current - 1, len(todos) - limit))
    lines = [Text(wording.todo_count(todos), "dim")] if todos else []
    for number, item in islice(enumerate(todos), start, start + limit):
        style = "dim" if item["done"] else "bold" if number == current else ""
        lines.append(Text(f"  {wording.todo_line(item)}", style, no_wrap=True, overflow="ellipsis"))
    return lines

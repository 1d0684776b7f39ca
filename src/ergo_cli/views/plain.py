"""For pipes and logs: progress as plain lines on stderr, and JSON lines on stdout."""

import asyncio
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from ergo_agent.views import wording
from ergo_runtime import events
from ergo_runtime.messages import AssistantMessage, ToolCall
from ergo_runtime.text import printable

from ..output import note


class PlainView:
    def __init__(self, stdout: BinaryIO, *, typed: bool = False) -> None:
        self._stdout, self._answers = stdout, Answers(stdout, typed=typed)
        self._todos: dict[int, list[str]] = {}

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.TextDelta):  # by far the most frequent
            return
        self._answers.show(event)
        match event:
            case events.ToolStarted(call=call) if call.name not in ("subagent", "todo"):
                self._line(event, wording.call_summary(call) + wording.SANDBOXED * event.confined)
            case events.ToolFinished(result=result) if result.is_error:
                tool = wording.one_line(result.tool_name)
                self._line(event, f"{tool}: {wording.failure_summary(result)}")
            case events.ToolFinished(result=result):
                if (todos := wording.todos_of(result)) is not None:
                    self._show_todos(event, todos)
            case events.Reported(report=events.Plan() as plan):
                self._show_todos(event, wording.plan_todos(plan))
            case events.Reported(report=events.OwnCall() as own):
                self._line(event, f"{wording.own_call_line(own)}: {own.status.replace('_', ' ')}")
            case events.MessageDelivered(text=text):
                self._line(event, f"read your message: {wording.one_line(text)}")
            case events.Compacted():
                self._line(event, wording.compaction_notice(event))
            case events.AgentStarted(task=task):
                self._line(event, f"started: {wording.one_line(task)}")
            case events.AgentFinished(status=status):
                self._line(event, status)
            case events.AttemptFailed() if event.retry_in is not None:
                self._line(event, wording.retry_notice(event))
            case events.ModelChanged():
                self._line(event, wording.switch_notice(event))
            case events.Notice(text=text):
                note(f"note: {text}")
            case events.Result() if any(part.usage for part in event.spend):
                note("\n".join(wording.spend_lines(event)))

    async def ask(self, approval: events.Approval) -> events.Decision | None:
        from .asking import decide
        from .line_dialog import LineDialog

        return await decide(approval, LineDialog())

    def close(self) -> None:
        pass

    def _show_todos(self, event: events.Event, todos: list[dict[str, Any]]) -> None:
        before = set(self._todos.get(event.thread, ()))
        lines = self._todos[event.thread] = list(map(wording.todo_line, todos))
        for line in (line for line in lines if line not in before):
            self._line(event, f"todo {line}")

    def _line(self, event: events.Event, text: str) -> None:
        from ergo_agent.views.requests import chain

        note(f"[{chain(event.agents)}] {text}")


class JsonView(PlainView):
    _encode = msgspec.json.Encoder().encode
    _flush_due = False

    def show(self, event: events.Event) -> None:
        line = self._encode(event)
        if not line.isascii():  # many line readers break at these three
            for separator in "\x85\u2028\u2029":
                line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
        self._stdout.write(line + b"\n")
        if isinstance(event, events.Result):
            self._stdout.flush()
        elif not self._flush_due:  # one write for a burst of events
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        with suppress(ValueError, OSError):  # a closed pipe shows on a later write
            self._stdout.flush()


class Answers:
    """Stdout gets whole answers only, so that a script can't take a part for one."""

    def __init__(self, stdout: BinaryIO, *, typed: bool = False) -> None:
        """If `typed`, it gets the run's one value alone."""
        self._stdout, self._typed = stdout, typed
        self._answer: AssistantMessage | None = None

    def show(self, event: events.Event) -> None:
        match event:
            case events.Replied(thread=0, message=message):
                calls = any(isinstance(block, ToolCall) for block in message.content)
                self._answer = None if calls or self._typed else message
            case events.MessageDelivered() if self._answer:  # the result will hold a later one
                self._write(self._answer.text, whole=self._answer.stop_reason == "stop")
                self._answer = None
            case events.Result(status=status) if status != "paused":
                self._write(event.text, whole=status == "completed")

    def _write(self, text: str, *, whole: bool) -> None:
        if whole and text:
            text = printable(text, keep_direction=True)
            self._stdout.write(text.removesuffix("\n").encode() + b"\n")
            self._stdout.flush()
        elif text:
            note(text)

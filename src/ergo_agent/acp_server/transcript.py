"""A session's events as updates, as they happen or from its log."""

import os
import re
from typing import Any

from ergo_runtime import events
from ergo_runtime.messages import Image, Text, Thinking, ToolCall, UserMessage
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session
from ergo_runtime.sessions.store import Log

from ..views import wording
from ..views.literal import Row, fenced, joined
from ..views.requests import proposal_rows
from ..views.steps import Steps
from .calls import Calls, image_block
from .editor import Editor

_TEXT, _THOUGHT, _USER = "agent_message_chunk", "agent_thought_chunk", "user_message_chunk"
_BROKEN_OFF = "*[That reply broke off. Disregard it.]*"
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})", re.MULTILINE)


class _Reply:
    """The entry agent's text. What is sent can't be taken back, so a retry goes on from it.

    While the new attempt repeats the old, nothing is sent. If it departs, the old is marked.
    """

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.reset()

    def reset(self) -> None:
        self.id = _new_id()
        self._sent: list[str] = []
        self._earlier, self._matched = "", 0

    def add(self, text: str) -> None:
        if self._earlier:
            expected = self._earlier[self._matched : self._matched + len(text)]
            if not text.startswith(expected):
                text = self._earlier[: self._matched] + text
                self.abandon()
            elif (matched := self._matched + len(text)) < len(self._earlier):
                self._matched = matched
                return
            else:
                text, self._earlier = text[len(expected) :], ""
        if text:
            self._sent.append(text)
            self._editor.chunk(_TEXT, text, self.id)

    def retry(self) -> None:
        self._earlier, self._matched = "".join(self._sent), 0

    def finish(self, text: str) -> None:
        """With the whole message, which has the last word."""
        if not text.startswith(sent := "".join(self._sent)):
            self.abandon()
            sent = ""
        if rest := text[len(sent) :]:
            self._editor.chunk(_TEXT, rest, self.id)
        self.reset()

    def abandon(self) -> None:
        if self._sent:
            fences = _FENCE.findall("".join(self._sent))
            closing = f"\n{fences[-1]}" if len(fences) % 2 else ""
            self._editor.chunk(_TEXT, f"{closing}\n\n{_BROKEN_OFF}\n\n", self.id)
        self.reset()


class Transcript:
    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor, self._reply, self._steps = editor, _Reply(editor), Steps()
        self.calls = Calls(editor, workspace)
        self._todos: dict[int, list[dict[str, Any]]] = {}
        self._thought, self._live = _new_id(), True

    def show(self, event: events.Event) -> None:
        # These two come by the thousand. A delegate's are left out: its card gets whole messages.
        if type(event) is events.TextDelta:
            if not event.thread:
                self._reply.add(event.text)
        elif type(event) is events.ThinkingDelta:
            if not event.thread:
                self._editor.chunk(_THOUGHT, event.text, self._thought)
        else:
            self._show(self._steps.named(event), event.agents)

    def say(self, text: str) -> None:
        """Ergo's own words, as a message of their own."""
        self._editor.chunk(_TEXT, f"\n\n{text}\n\n", _new_id())

    def warn(self, text: str) -> None:
        if self._editor.has_notices:
            self._editor.update("notice", severity="warning", title=text)
        else:
            self.say(f"> {wording.one_line(text, 2000)}")

    def remark(self, text: str) -> None:
        """Never among the agent's text, which it may interrupt."""
        if self._editor.has_notices and self._live:
            self._editor.update("notice", severity="info", title=text)
        else:
            self._editor.chunk(_THOUGHT, f"\n\n{text}\n\n", _new_id())

    def replay(self, log: Log) -> None:
        session, self._live = Session(log, 0), False
        for entry in entries.branch(log.entries, len(log.entries)):
            event = session.apply(entry)
            match entry:
                case entries.RunStarted():
                    self._user_said(entry.prompt)
                case entries.MessageAdded(thread=0, message=UserMessage() as message):
                    if entry.posted or entry.seq <= log.header.imported:  # the rest are Ergo's
                        self._user_said(message)
                    continue
                case entries.StatusChanged(outcome=outcome) if outcome.error:
                    self.remark(outcome.error)
            if event:
                self.show(event)
        self._live = True

    def _show(self, event: events.Event, agents: tuple[str, ...]) -> None:
        match event:
            case events.RunStarted():
                self.calls.drop_all()
                for thread in [thread for thread in self._todos if thread]:
                    self._plan(thread, [])
            case events.Replied():
                self._replied(event, agents)
            case events.AttemptFailed():
                if not event.thread:
                    self._reply.retry()
                    self._thought = _new_id()
                if event.retry_in is not None:
                    self.remark(wording.retry_notice(event))
            case events.ToolStarted():
                self.calls.start(event.call)
            case events.ToolProgress():
                self.calls.progress(event.call_id, event.text)
            case events.ToolFinished(result=result):
                self.calls.finish(result, live=self._live)
                if (todos := wording.todos_of(result)) is not None:
                    self._plan(event.thread, list(map(_step_of, todos)), event.agents)
            case events.Reported(report=events.Plan(steps=steps)):
                self._plan(event.thread, steps, event.agents)
            case events.Reported(report=events.OwnCall() as call):
                self.calls.report(event, call)
            case events.AgentStarted():
                self.calls.start_delegate(event)
            case events.AgentFinished():
                self.calls.finish_delegate(event)
                if event.thread in self._todos:
                    self._plan(event.thread, [])
            case events.MessageDelivered():
                self._user_said(UserMessage([Text(event.text)]))
            case events.ModelChanged():
                self.remark(wording.switch_notice(event))
            case events.Compacted():
                self.remark(wording.compaction_notice(event))
            case events.Notice(text=text) if text.strip():
                self.remark(text)
            case events.Result():
                self._reply.reset()
                for proposal in event.proposals:
                    how = f"Carry it out with `ergo apply {proposal.id}`."
                    self.say(f"{rows_block(proposal_rows(proposal))}\n\n{how}")

    def _replied(self, event: events.Replied, agents: tuple[str, ...]) -> None:
        message = event.message
        if event.thread:
            if message.text.strip():
                self.calls.delegate_says(event.thread, message.text)
        else:
            for block in () if self._live else message.content:
                if isinstance(block, Thinking) and block.thinking and not block.redacted:
                    self._editor.chunk(_THOUGHT, block.thinking, self._thought)
            self._reply.finish(message.text)
            self._thought = _new_id()
        for block in message.content:
            if isinstance(block, ToolCall):
                self.calls.announce(block, agents, event.agents)

    def _plan(
        self, thread: int, steps: list[events.PlanStep], agents: tuple[str, ...] = ()
    ) -> None:
        """The entry agent's list, then those of the delegates that are at work."""
        owner = f"{agents[-1]}: " if thread and agents else ""
        self._todos[thread] = [
            {"content": owner + step.text, "priority": step.priority, "status": step.status}
            for step in steps
        ]
        if not steps:
            del self._todos[thread]
        listed = [item for key in sorted(self._todos) for item in self._todos[key]]
        self._editor.update("plan", entries=listed)

    def _user_said(self, message: UserMessage) -> None:
        """Of the texts, the first was typed and the others are attached files."""
        key = _new_id()
        for number, part in enumerate(message.content):
            if isinstance(part, Image):
                self._editor.update(_USER, content=image_block(part), messageId=key)
            elif not isinstance(part, Text):
                self._editor.chunk(_USER, f"\n[{part.name}]", key)
            elif not number:
                self._editor.chunk(_USER, part.text, key)


def rows_block(rows: list[Row]) -> str:
    return fenced(joined(rows))


def _step_of(todo: dict[str, Any]) -> events.PlanStep:
    status = "completed" if todo.get("done") else "pending"
    return events.PlanStep(str(todo.get("text")), status, "medium")


def _new_id() -> str:
    return os.urandom(8).hex()

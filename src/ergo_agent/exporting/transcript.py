"""One branch of a log as a tree of things to read. The terminal, Markdown and HTML render it."""

import msgspec

from ergo_runtime import events
from ergo_runtime.messages import (
    AssistantMessage,
    File,
    Image,
    Message,
    Record,
    Text,
    Thinking,
    ToolResult,
    text_of,
)
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session, undo_note
from ergo_runtime.sessions.store import Log
from ergo_runtime.text import json_text

from ..views import wording

_MAX_DEPTH = 32


class Item(Record):
    seq: int
    kind: str
    """user, assistant, thinking, call, result, error, delegate, summary or note."""
    title: str
    text: str = ""
    arguments: dict[str, object] | None = None
    diff: str | None = None
    files: tuple[Image | File, ...] = ()
    items: list["Item"] = msgspec.field(default_factory=list)
    """Under a call: its approvals, delegates and result. Under a delegate: all that it did."""


def transcript(log: Log, head: int) -> list[Item]:
    Session(log, head)  # raises for a damaged branch
    reader = _Reader()
    for entry in entries.branch(log.entries, head):
        reader.take(entry)
    return reader.threads[0].items


class _Reader:
    def __init__(self) -> None:
        self.threads = {0: Item(0, "delegate", "assistant")}
        self._depths = {0: 0}
        self._calls: dict[tuple[int, str], Item] = {}
        self._own: dict[int, dict[str, Item]] = {}
        self._agents: list[str] = []

    def take(self, entry: entries.EntryBase) -> None:
        thread, seq = self.threads[entry.thread], entry.seq
        call = self._calls.get((entry.thread, getattr(entry, "call_id", "")), thread)
        match entry:
            case entries.RunStarted():
                if entry.spec:
                    self._agents = [member.profile.name for member in entry.spec.team.members]
                    thread.title = entry.spec.agent
                self._message(entry, entry.prompt)
            case entries.MessageAdded():
                self._message(entry, entry.message)
            case entries.AgentStarted():
                child = self.threads[seq] = Item(seq, "delegate", self._agents[entry.member])
                child.items.append(Item(seq, "user", "task", text_of(entry.task)))
                depth = self._depths[seq] = self._depths[entry.thread] + 1
                (call if depth <= _MAX_DEPTH else self.threads[0]).items.append(child)
            case entries.ApprovalRequested():
                title = "question" if entry.question else "needs approval"
                call.items.append(Item(seq, "note", title, entry.reason, diff=entry.diff))
            case entries.Proposed():
                call.items.append(Item(seq, "note", "proposed", entry.reason, diff=entry.diff))
            case entries.Noted():
                thread.items.append(Item(seq, "note", f"noted {entry.kind}", json_text(entry.data)))
            case entries.ApprovalDecided():
                yes = "approved" if entry.answer is None else "answered"
                text = entry.reason if entry.answer is None else json_text(entry.answer)
                call.items.append(Item(seq, "note", yes if entry.approved else "denied", text))
            case entries.StatusChanged(outcome=outcome) | entries.AgentFinished(outcome=outcome):
                if outcome.status not in ("running", "paused", "completed"):
                    thread.items.append(Item(seq, "note", outcome.status, outcome.error or ""))
            case entries.ModelChanged():
                thread.items.append(Item(seq, "note", f"now using {entry.model}", entry.reason))
            case entries.ModeChanged():
                thread.items.append(Item(seq, "note", "mode changed", entry.mode))
            case entries.Reported(report=events.OwnCall() as own):
                self._own_call(entry, own)
            case entries.Reported(report=events.Plan() as plan):
                steps = (f"- {wording.todo_line(todo)}" for todo in wording.plan_todos(plan))
                thread.items.append(Item(seq, "summary", "plan", "\n".join(steps)))
            case entries.Linked(run=run) if run:  # its ids may start again with each prompt
                self._own[entry.thread] = {}
            case entries.Compacted():
                thread.items.append(Item(seq, "summary", "compacted", entry.summary))
            case entries.Branched() if entry.summary:
                thread.items.append(Item(seq, "summary", "left a branch", entry.summary))
            case entries.ContextEdited():
                done = "left out of" if entry.content is None else "replaced in"
                thread.items.append(Item(seq, "note", f"entry {entry.target} {done} the context"))
            case entries.Undone() if entry.paths:
                thread.items.append(Item(seq, "note", "undo", undo_note(entry)))
            case entries.Foreign() if entry.note:
                thread.items.append(Item(seq, "summary", "imported note", entry.note))

    def _own_call(self, entry: entries.EntryBase, own: events.OwnCall) -> None:
        """An external agent's: where it first reported it, and as it last did."""
        known = self._own.setdefault(entry.thread, {})
        if own.id not in known:
            known[own.id] = Item(entry.seq, "call", "")
            self.threads[entry.thread].items.append(known[own.id])
        item, kind = known[own.id], {"completed": "result", "failed": "error"}.get(own.status)
        item.title, item.text = wording.own_call_line(own), own.input
        item.items = [Item(entry.seq, kind or "note", own.status.replace("_", " "), own.output)]

    def _message(self, entry: entries.EntryBase, message: Message) -> None:
        thread, seq = self.threads[entry.thread], entry.seq
        files = tuple(part for part in message.content if isinstance(part, Image | File))
        if isinstance(message, ToolResult):
            call = self._calls.get((entry.thread, message.tool_call_id), thread)
            kind, diff = (
                "error" if message.is_error else "result",
                (message.details or {}).get("diff"),
            )
            if not isinstance(diff, str) or any(item.diff == diff for item in call.items):
                diff = None
            call.items.append(Item(seq, kind, kind, message.text, diff=diff, files=files))
        elif isinstance(message, AssistantMessage):
            for block in message.content:
                if isinstance(block, Text):
                    item = Item(seq, "assistant", thread.title, block.text)
                elif isinstance(block, Thinking):
                    item = Item(seq, "thinking", "thinking", block.thinking)
                else:
                    item = Item(seq, "call", block.name, block.malformed or "", block.arguments)
                    self._calls[entry.thread, block.id] = item
                if item.kind == "call" or item.text.strip():
                    thread.items.append(item)
        else:
            text = "\n\n".join(part.text for part in message.content if isinstance(part, Text))
            thread.items.append(Item(seq, "user", "user", text, files=files))


def body(item: Item) -> str:
    """A call's arguments as they would be typed, or else the item's text."""
    if not item.arguments:
        return item.text
    lines = []
    for name, value in item.arguments.items():
        text = value if isinstance(value, str) else json_text(value)
        lines.append(f"{name}:\n{text.rstrip()}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)


def file_label(file: Image | File) -> str:
    name = file.name if isinstance(file, File) else "image"
    return f"[{name}: {file.mime_type}, {len(file.data) * 3 // 4:,} bytes]"

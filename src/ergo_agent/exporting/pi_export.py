"""A log as a session of Pi's, version 3.

An entry that came from Pi goes back as it came. Each of ours becomes the entries that give Pi's
model the same context, and then a `custom` one that holds it whole.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from ergo_runtime.messages import AssistantMessage, Message, Text, ToolCall, ToolResult
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import undo_note
from ergo_runtime.sessions.store import Log

from .pi_messages import Json, block_to_pi, spend_to_pi, to_pi

PI_VERSION = 3
OURS = "ergo"


class _Place(NamedTuple):
    """Where the conversation stands after an entry."""

    pi_id: str | None = None
    calls: frozenset[str] = frozenset()
    """Those without a result yet."""
    notes: tuple[entries.Undone, ...] = ()
    """They wait for those results."""


def digest(value: object) -> str:
    """The same after JavaScript has read and written it, which turns 1.0 into 1."""
    plain = json.loads(json.dumps(value), parse_int=float)
    return sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def pi_lines(log: Log, lines: Sequence[bytes]) -> Iterator[bytes]:
    """`lines` are the log's own, with the header."""
    yield _header(log.header, lines[0])
    writer = _Writer(log)
    for entry, line in zip(log.entries, lines[1:], strict=False):
        yield from writer.lines(entry, line)


def _header(header: entries.Header, line: bytes) -> bytes:
    original = _original(header.foreign)
    if original and not header.parent:
        return original[0]
    own = msgspec.json.decode(line)
    own.pop("foreign", None)
    fields = {"type": "session", "version": PI_VERSION, "id": header.id}
    fields |= {"timestamp": _time(header.timestamp), "cwd": header.cwd, OURS: own}
    return json.dumps((original[1] if original else {}) | fields).encode() + b"\n"


def _original(foreign: Json | None) -> tuple[bytes, Json] | None:
    line = (foreign or {}).get("pi")
    try:
        fields = json.loads(line) if isinstance(line, str) and "\n" not in line else None
    except ValueError:
        return None
    return (f"{line}\n".encode(), fields) if isinstance(fields, dict) else None


def _time(when: datetime) -> str:
    return when.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _Writer:
    def __init__(self, log: Log) -> None:
        self._log, self._places = log, [_Place()]
        self._message_ids: dict[int, str] = {}
        """For each of our entries that the model sees, Pi's."""
        self._callers: dict[str, int] = {}
        self._results: dict[int, list[int]] = defaultdict(list)
        """By the `seq` of the reply that called for them."""

    def lines(self, entry: entries.EntryBase, line: bytes) -> list[bytes]:
        before = self._places[entry.to if isinstance(entry, entries.Branched) else -1]
        message = None if entry.thread else _message_of(entry)
        calls = self._open_calls(entry, message, before.calls)
        if entry.foreign is not None:  # with nothing in it, an import has only added it as a link
            original = _original(entry.foreign)
            pi_id = str(original[1].get("id")) if original else before.pi_id
            self._places.append(_Place(pi_id, calls))
            if pi_id:
                self._message_ids[entry.seq] = pi_id
            return [original[0]] if original else []

        record, when = msgspec.json.decode(line), entry.timestamp or datetime.fromtimestamp(0, UTC)
        key, notes = digest(record), before.notes
        if isinstance(entry, entries.Undone) and entry.paths:
            notes += (entry,)
        waiting = calls and not isinstance(message, AssistantMessage)
        due = () if waiting and entry is not self._log.entries[-1] else notes
        told = [(note.seq, _note(undo_note(note))) for note in due]
        own = [(entry.seq, fields) for fields in self._native(entry, message, when)]
        group: list[Json] = []
        parent = before.pi_id
        for at, (seq, fields) in enumerate(
            own + told if type(message) is ToolResult else told + own
        ):
            link = {"id": f"{key}-{at}", "parentId": parent, "timestamp": _time(when)}
            group.append({"type": fields["type"], **link, **fields})
            parent = self._message_ids[seq] = f"{key}-{at}"
            if fields.get("firstKeptEntryId") == "":  # its own id says that nothing is kept
                group[-1]["firstKeptEntryId"] = parent
        data = {"version": 1, "entry": record, "covers": len(group), "digest": digest(group)}
        link = {"id": key, "parentId": parent, "timestamp": _time(when)}
        group.append({"type": "custom", **link, "customType": OURS, "data": data})
        self._places.append(_Place(key, calls, () if due else notes))
        return [msgspec.json.encode(fields) + b"\n" for fields in group]

    def _open_calls(
        self, entry: entries.EntryBase, message: Message | None, calls: frozenset[str]
    ) -> frozenset[str]:
        if isinstance(message, ToolResult):
            self._results[self._callers.get(message.tool_call_id, 0)].append(entry.seq)
            return calls - {message.tool_call_id}
        if message:
            ids = [block.id for block in message.content if isinstance(block, ToolCall)]
            self._callers |= dict.fromkeys(ids, entry.seq)
            return frozenset(ids)
        closing = isinstance(entry, entries.Branched | entries.Compacted | entries.ContextEdited)
        return frozenset() if closing and not entry.thread else calls

    def _native(
        self, entry: entries.EntryBase, message: Message | None, when: datetime
    ) -> list[Json]:
        if message:
            return [{"type": "message", "message": to_pi(message, when)}]
        match entry:
            case (
                entries.Spent(model=model, usage=usage, cost=cost)
                | entries.MessageAdded(
                    message=AssistantMessage(model=model, usage=usage, cost=cost)
                )
            ) if usage:
                return [{"type": "usage", "kind": OURS, **spend_to_pi(model, usage, cost)}]
            case entries.Named():
                return [{"type": "session_info", "name": entry.name}]
            case entries.Branched() if entry.summary:
                left = self._places[-1].pi_id
                return [{"type": "branch_summary", "fromId": left, "summary": entry.summary}]
            case entries.Compacted(thread=0):
                kept = self._message_ids.get(entry.first_kept or 0, "")
                sizes = {"firstKeptEntryId": kept, "tokensBefore": entry.tokens_before}
                return [{"type": "compaction", "summary": entry.summary, **sizes}]
            case entries.ContextEdited(thread=0) if entry.target in self._message_ids:
                return self._edits(entry)
        return []

    def _edits(self, edit: entries.ContextEdited) -> list[Json]:
        """Here a call and its result stay or go together. Pi has to be told of each."""
        content = edit.content
        if isinstance(_message_of(self._log.entries[edit.target - 1]), ToolResult):
            content = content or [Text("(left out)")]
        changes: dict[int, Any] = dict.fromkeys([edit.target, *self._results[edit.target]])
        if content is not None:
            changes[edit.target] = {"content": [block_to_pi(block) for block in content]}
        return [
            {"type": "context_edit", "targetId": self._message_ids[seq], "replacement": change}
            for seq, change in changes.items()
            if seq in self._message_ids
        ]


def _message_of(entry: entries.EntryBase) -> Message | None:
    if isinstance(entry, entries.RunStarted):
        return entry.prompt
    return entry.message if isinstance(entry, entries.MessageAdded) else None


def _note(text: str) -> Json:
    return {"type": "custom_message", "customType": OURS, "content": text, "display": True}

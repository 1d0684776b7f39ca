"""A session of Pi's as the lines of a log. Each entry keeps Pi's line in `foreign`.

Pi's entries name their parents, and ours follow one another, so a jump becomes a `Branched`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from ergo_runtime.errors import InputError
from ergo_runtime.messages import AssistantMessage, Message, ToolResult
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.jsonl import parse_entry
from ergo_runtime.text import json_text

from .pi_export import OURS, digest
from .pi_messages import EARLIER, ELSEWHERE, Json, blocks, from_pi, parts, said, system_note

MAX_REPLAYED, MAX_REPLAYED_BYTES = 200_000, 128 << 20
_EDITABLE = ("user", "assistant", "toolResult", "custom")


@dataclass(slots=True)
class _Node:
    """One of Pi's entries."""

    fields: Json
    parent: "_Node | None"
    message: Message | None = None
    seq: int = 0
    """Our entry that the conversation goes on from."""
    floor: int = 0
    """On this branch, compactions have dropped what came before this `seq`."""
    replayed: bool = False
    """On this branch, the messages that the model sees are copies, with numbers of their own."""

    def path(self) -> Iterator["_Node"]:
        node: _Node | None = self
        while node:
            yield node
            node = node.parent


def own_lines(rows: Sequence[tuple[str, Json]]) -> list[bytes]:
    """From Pi's lines after the header, each with its fields."""
    reader, at = _Reader(), 0
    groups = {}
    for end, (_, fields) in enumerate(rows):
        match fields:
            case {"type": "custom", "data": {"covers": int(count), "entry": dict()}}:
                if fields.get("customType") == OURS and 0 <= count <= end:
                    groups[end - count] = end + 1
    while at < len(rows):
        if at in groups and reader.take_ours([fields for _, fields in rows[at : groups[at]]]):
            at = groups[at]
        else:
            reader.take(*rows[at])
            at += 1
    return reader.lines


class _Reader:
    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self._nodes: dict[str, _Node] = {}
        self._omitted: set[int] = set()
        self._replayed = self._replayed_bytes = 0

    def take_ours(self, group: list[Json]) -> bool:
        """An entry that we exported, unless it has since been changed or moved."""
        data, parent = group[-1]["data"], self._node(group[0].get("parentId"))
        line = json_text(data["entry"]).encode() + b"\n"
        entry = parse_entry(line)
        if not entry or entry.seq != len(self.lines) + 1 or data.get("version") != 1:
            return False
        if group[-1].get("id") != digest(data["entry"]):  # an export would give it another id
            return False
        after = entry.to if isinstance(entry, entries.Branched) else len(self.lines)
        if after != (parent.seq if parent else 0) or data.get("digest") != digest(group[:-1]):
            return False
        self.lines.append(line)
        for fields in group:
            node = self._link(fields)
            node.seq = entry.seq
            if fields["type"] in ("compaction", "context_edit"):
                self._reshape(node)
        return True

    def take(self, line: str, fields: Json) -> None:
        node = self._link(fields)
        after = node.parent.seq if node.parent else 0
        jumped = after != len(self.lines)
        entry = self._entry(node)
        # A jump would end the call that this result answers.
        if entry is None or (jumped and isinstance(node.message, ToolResult)):
            self._replay(node)
            entry = entries.Foreign()
        elif jumped:
            self._add(entries.Branched(after, foreign={}), after)
        entry.foreign = {"pi": line}
        with suppress(TypeError, ValueError):
            when = datetime.fromisoformat(fields.get("timestamp", ""))
            entry.timestamp = when if when.tzinfo else None
        node.seq = self._add(entry, len(self.lines))

    def _node(self, pi_id: object) -> _Node | None:
        return self._nodes.get(pi_id) if isinstance(pi_id, str) else None

    def _link(self, fields: Json) -> _Node:
        parent = self._node(fields.get("parentId"))
        node = self._nodes[str(fields.get("id"))] = _Node(fields, parent, _message(fields))
        if parent:
            node.floor, node.replayed = parent.floor, parent.replayed
        return node

    def _add(self, entry: entries.EntryBase, after: int) -> int:
        entry.seq = seq = len(self.lines) + 1
        entry.id, entry.parent_id = f"{seq:08x}", f"{after:08x}" if after else None
        self.lines.append(json_text(entry).encode() + b"\n")
        return seq

    def _entry(self, node: _Node) -> entries.EntryBase | None:
        """None if no one entry of ours has the same effect on the context."""
        fields = node.fields
        if fields["type"] in ("compaction", "context_edit"):
            return self._reshape(node)
        if fields["type"] == "session_info":
            return entries.Named(" ".join(str(fields.get("name") or "").split()))
        if note := _note(node):
            return entries.Foreign(note)
        return entries.MessageAdded(node.message) if node.message else entries.Foreign()

    def _reshape(self, node: _Node) -> entries.EntryBase | None:
        fields = node.fields
        if fields["type"] == "compaction":
            kept, floor = _kept(node), node.floor
            first = next((other.seq for other in kept if other.message), None)
            node.floor = first or len(self.lines) + 1
            lost = first is not None and (first < floor or first in self._omitted)
            if node.replayed or lost or any(map(_note, kept)):
                return None
            tokens = fields.get("tokensBefore")
            return entries.Compacted(_summary(fields), first, tokens if type(tokens) is int else 0)
        target = self._node(fields.get("targetId"))
        if not target or not target.seq:
            return entries.Foreign()
        if not isinstance(change := fields.get("replacement"), dict):
            self._omitted.add(target.seq)
            return None if node.replayed else entries.ContextEdited(target.seq, None)
        if not _editable(target):
            return None if target.seq in self._omitted else entries.Foreign()
        content = parts(change.get("content"))
        if node.replayed or target.seq in self._omitted or content != blocks(change.get("content")):
            return None
        return entries.ContextEdited(target.seq, content)

    def _replay(self, node: _Node) -> None:
        """Start a branch from nothing, with a copy of all that Pi's model would see here."""
        node.replayed = True
        self._add(entries.Branched(0, foreign={}), 0)
        for entry in _context(node):
            entry.foreign = {}
            self._add(entry, len(self.lines))
            self._replayed += 1
            self._replayed_bytes += len(self.lines[-1])
            if self._replayed > MAX_REPLAYED or self._replayed_bytes > MAX_REPLAYED_BYTES:
                limits = f"{MAX_REPLAYED:,} copies of messages, or {MAX_REPLAYED_BYTES >> 20} MiB"
                cause = f"The session's edits would need over {limits} of them."
                raise InputError(cause, "Clone its branch in Pi, and import that.")


def _context(leaf: _Node) -> Iterator[entries.EntryBase]:
    nodes: list[_Node] = []
    for node in leaf.path():
        if node.fields["type"] == "compaction":  # which has the earlier system messages in it
            nodes += [*(kept for kept in reversed(_kept(node)) if not _note(kept)), node]
            break
        nodes.append(node)
    nodes.reverse()
    edits = {
        str(node.fields.get("targetId")): node.fields.get("replacement")
        for node in nodes
        if node.fields["type"] == "context_edit"
    }
    for node in nodes:
        message, change = node.message, edits.get(str(node.fields.get("id")), False)
        if change is None:
            continue
        if node is nodes[0] and node.fields["type"] == "compaction":
            message = said(_summary(node.fields))
        elif note := _note(node):
            yield entries.Foreign(note)
        elif isinstance(change, dict) and _editable(node):
            message = from_pi(_pi_message(node.fields) | {"content": change.get("content")})
        if isinstance(message, AssistantMessage):  # its cost has been counted
            message = replace(message, usage=None, cost=None)
        if message:
            yield entries.MessageAdded(message)


def _kept(compaction: _Node) -> list[_Node]:
    kept = []
    for node in compaction.path():
        kept.append(node)
        if node.fields.get("id") == compaction.fields.get("firstKeptEntryId"):
            return kept[:0:-1]
    return []


def _pi_message(fields: Json) -> Json:
    match fields:
        case {"type": "message", "message": dict(message)}:
            return message
        case {"type": "custom_message"}:
            return {"role": "custom", "content": fields.get("content")}
    return {}


def _message(fields: Json) -> Message | None:
    if fields["type"] == "branch_summary" and fields.get("summary"):
        return said(f"{ELSEWHERE}{fields['summary']}")
    return from_pi(_pi_message(fields))


def _note(node: _Node) -> str:
    return system_note(_pi_message(node.fields))


def _editable(node: _Node) -> bool:
    return _pi_message(node.fields).get("role") in _EDITABLE


def _summary(compaction: Json) -> str:
    system = system_note(compaction.get("systemMessage"))
    return f"{system}\n\n{EARLIER}{compaction.get('summary')}".lstrip()

"""What every protocol does in reading a reply: decode events, stream text, build the message."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from ..messages import MAX_NESTING, AssistantMessage, Text, Thinking, ToolCall, Usage
from ..text import well_formed
from .failures import Reported, decoded
from .model import Deltas
from .sse import ErrorData

Event = TypeVar("Event")
Kind = Literal["text", "thinking", "redacted", "call"]
StopReasons = Mapping[str, Literal["stop", "length"]]

_decode_arguments = msgspec.json.Decoder(dict[str, Any] | None).decode
_REFUSED = (ValueError, RecursionError)


class Unreadable(Exception):
    """An event that is not what the protocol says. Its argument is the event's data."""


class Block(msgspec.Struct, gc=False):
    """A part of the reply, while it arrives."""

    kind: Kind
    pieces: list[str] = []
    name: str = ""
    id: str = ""
    seal: str = ""
    half: str = ""
    """The first half of a surrogate pair, kept from the deltas until its second half comes."""


class Reader(ABC, Generic[Event]):
    """Reads one reply. A protocol gives the two tables and `take`."""

    decoder: ClassVar[msgspec.json.Decoder[Any]]
    stop_reasons: ClassVar[StopReasons]
    """A reason that is not here counts as a refusal."""
    input_includes_cache: ClassVar[bool] = False

    def __init__(self, deltas: Deltas) -> None:
        self.blocks: list[Block] = []
        self.open: dict[int | None, Block | None] = {}
        """By the server's index, in protocols that have one."""
        self.tokens: dict[str, int] = {}
        self.cost: float | None = None
        """US dollars, if the server says."""
        self.stop: str | None = None
        """The server's reason. With one the reply is whole, though its usage may be to come."""
        self.ended = False
        """Whether the stream's last event has come."""
        self._deltas = deltas
        self._mending = False

    @abstractmethod
    def take(self, event: Event) -> bool:
        """Add an event to the reply, and say whether it held model data."""

    def is_foreign(self, event: dict[str, Any]) -> bool:
        """Whether an event that doesn't fit the decoder is of a kind that can be skipped."""
        return False

    def usage(self) -> Usage:
        usage = Usage(**self.tokens)
        if self.input_includes_cache:
            usage.input = max(0, usage.input - usage.cache_read - usage.cache_write)
        return usage

    def read(self, events: list[bytes]) -> bool:
        """Take these events, and say whether any held model data."""
        decode, progress = self.decoder.decode, False
        for data in events:
            if type(data) is ErrorData:
                raise Reported(decoded(data))
            if data == b"[DONE]":
                self.ended = True
            if self.ended:
                return True
            try:
                event = decode(data)
            except _REFUSED:
                event = self._decode_leniently(data)
            if event is not None and self.take(event):
                progress = True
        return progress

    def begin(self, kind: Kind, name: str = "", id: str = "") -> Block:
        self.blocks.append(block := Block(kind, [], name, id))
        return block

    def block_at(self, index: int | None, kind: Kind) -> Block:
        """Text is kept even if the server never started a block for it."""
        block = self.open.get(index)
        if block is None or block.kind != kind:
            block = self.open[index] = self.begin(kind)
        return block

    def say(self, block: Block, text: str) -> None:
        """Add to a text or thinking block, and stream it."""
        if self._mending:
            text = block.half + text
            block.half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
            if not (text := well_formed(text.removesuffix(block.half))):
                return
        block.pieces.append(text)
        if block.kind == "text":
            self._deltas.text(text)
        else:
            self._deltas.thinking(text)

    def count(self, **tokens: int | None) -> None:
        """The latest value of each field wins, and a missing one keeps its earlier value."""
        for name, value in tokens.items():
            if value is not None:
                self.tokens[name] = value

    def charge(self, cost: object) -> None:
        if isinstance(cost, int | float) and 0 <= cost < 1e9:
            self.cost = float(cost)

    def message(self, model: str) -> AssistantMessage:
        content: list[Text | Thinking | ToolCall] = []
        for block in self.blocks:
            if block.half:
                block.half = ""
                self.say(block, "\ufffd")
            text, seal = "".join(block.pieces), well_formed(block.seal) or None
            if block.kind == "call":
                content.append(_call(block, well_formed(text), seal))
            elif block.kind == "text":
                content += [Text(text, seal)] if text or seal else []
            elif text or seal:
                content.append(Thinking(text, seal, block.kind == "redacted"))
        raw = self.stop and well_formed(self.stop)
        reason = self.stop_reasons.get(raw.lower()) if raw else "stop"
        usage = self.usage() if self.tokens else None
        return AssistantMessage(content, reason or "refusal", raw, model, usage, self.cost)

    def _decode_leniently(self, data: bytes) -> Any:
        """msgspec refuses lone surrogates and broken UTF-8. The standard library is slower."""
        self._mending = True
        text = data.decode("utf-8-sig", "replace").strip()
        if text in ("", "[DONE]"):
            self.ended = bool(text)
            return None
        try:
            event = json.loads(text)
            if not isinstance(event, dict) or self.is_foreign(event):
                return None
            return msgspec.convert(event, self.decoder.type, strict=False)
        except _REFUSED:
            raise Unreadable(text) from None


def parse_arguments(text: str) -> dict[str, Any] | None:
    """None unless the text is a JSON object, or stands for no arguments."""
    try:
        arguments = _decode_arguments(text)
    except _REFUSED:
        try:  # it may only be blank, or hold the escape of a lone surrogate
            loaded = json.loads(text.strip() or "{}")
            arguments = _decode_arguments(well_formed(json.dumps(loaded, ensure_ascii=False)))
        except _REFUSED:
            return None
    too_deep = len(text) > 2 * MAX_NESTING and _nests_too_deeply(arguments)
    return None if too_deep else arguments or {}


def _nests_too_deeply(value: object) -> bool:
    """What barely decodes here would overflow the stack in the log or the next request."""
    level = [value]
    for _ in range(MAX_NESTING):
        groups = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        level = [inner for group in groups for inner in group]
        if not level:
            return False
    return True


def _call(block: Block, text: str, seal: str | None) -> ToolCall:
    arguments = parse_arguments(text)
    return ToolCall(
        well_formed(block.name),
        arguments or {},
        provider_id=well_formed(block.id) or None,
        malformed=text if arguments is None else None,
        thought_signature=seal,
    )

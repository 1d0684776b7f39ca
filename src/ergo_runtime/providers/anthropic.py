"""Anthropic's Messages."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..messages import AssistantMessage, Image, Part, Text, ToolCall, ToolResult
from .failures import Reported
from .history import is_blank
from .model import Deltas, Request, ThinkingLevel
from .reader import Block, Kind, Reader, StopReasons
from .schemas import claude_can_hold, closed
from .wire import Json, WireModel

STOP_REASONS: StopReasons = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
_KINDS: dict[str, Kind] = {
    "text": "text",
    "thinking": "thinking",
    "redacted_thinking": "redacted",
    "tool_use": "call",
}
_EVENTS_WITH_CONTENT = (
    "message",
    "message_start",
    "message_delta",
    "content_block_start",
    "content_block_delta",
    "error",
)
# From Claude 4.6 on, thinking is set by effort. Earlier models and other makers' take a budget.
_TAKES_EFFORT = re.compile(r"claude-[a-z]+-(4[-.][6-9]|[5-9]|\d\d)(?!\d)")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
_CACHE = {"type": "ephemeral"}


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Part(Struct, gc=False):
    """A content block, or a delta to one or to the message."""

    type: str = ""
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    stop_reason: str | None = None


class _Event(Struct, gc=False):
    """An event, or a message: the one in `message_start`, or a reply that was not streamed."""

    type: str = ""
    index: int | None = None
    delta: _Part | None = None
    content_block: _Part | None = None
    message: "_Event | str | None" = None
    content: list[_Part] | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None
    error: Any = None


class _Reader(Reader[_Event]):
    decoder = msgspec.json.Decoder(_Event, strict=False)
    stop_reasons = STOP_REASONS

    def __init__(self, deltas: Deltas) -> None:
        super().__init__(deltas)
        self._given_whole: Block | None = None

    def is_foreign(self, event: dict[str, Any]) -> bool:
        return event.get("type") not in _EVENTS_WITH_CONTENT and "error" not in event

    def take(self, event: _Event) -> bool:
        kind = event.type
        if kind == "content_block_delta" and event.delta:
            self._extend(event.index, event.delta)
        elif kind == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
        elif kind == "message_start" and isinstance(event.message, _Event):
            self._take_message(event.message)
        elif kind == "message_delta":
            self._count(event.usage)
            self.stop = (event.delta and event.delta.stop_reason) or self.stop
        elif kind == "message_stop":
            self.ended = True
        elif kind == "message":
            self._take_message(event)
            self.stop, self.ended = event.stop_reason, True
        elif kind == "error" or event.error:
            raise Reported(event.error or event.message or "")
        else:
            return kind == "content_block_stop"
        return True

    def _take_message(self, message: _Event) -> None:
        self._count(message.usage)
        for index, part in enumerate(message.content or ()):
            self._start(index, part)

    def _start(self, index: int | None, part: _Part) -> None:
        kind = _KINDS.get(part.type)
        block = self.open[index] = kind and self.begin(kind, part.name or "", part.id or "")
        if block:
            if kind == "redacted":
                block.seal = str(part.data or "")
            elif kind == "call" and part.input:
                given = part.input
                block.pieces.append(given if isinstance(given, str) else json.dumps(given))
                self._given_whole = block
            self._extend(index, part)

    def _extend(self, index: int | None, part: _Part) -> None:
        if part.thinking:
            self.say(self.block_at(index, "thinking"), part.thinking)
        if part.text:
            self.say(self.block_at(index, "text"), part.text)
        if part.signature:
            self.block_at(index, "thinking").seal = part.signature
        if part.partial_json and (call := self.open.get(index)) and call.kind == "call":
            if call is self._given_whole:  # fragments replace the input in the block's start
                self._given_whole = None
                call.pieces.clear()
            call.pieces.append(part.partial_json)

    def _count(self, usage: _Usage | None) -> None:
        if usage:
            self.count(
                input=usage.input_tokens,
                output=usage.output_tokens,
                cache_read=usage.cache_read_input_tokens,
                cache_write=usage.cache_creation_input_tokens,
            )


class Wire(WireModel):
    reader = _Reader
    carries = frozenset({"image", "pdf"})
    extras = ("cache_control", "thinking.display", "output_config.effort")

    def headers(self) -> dict[str, str]:
        key = {"x-api-key": self.endpoint.key} if self.endpoint.key else {}
        # What we send is valid in both versions, and other servers may know only the older.
        version = "2026-10-21" if self.endpoint.at_vendor else "2023-06-01"
        return {"anthropic-version": version, **key}

    def holds_to_schema(self, request: Request) -> bool:
        return claude_can_hold(request.output_schema)

    def opening(self, request: Request) -> Json:
        settings = claude_settings(self, request.thinking_level)
        body: Json = {"model": self.id, "stream": True, **settings}
        if request.output_schema is not None:
            form = {"type": "json_schema", "schema": closed(request.output_schema)}
            body.setdefault("output_config", {})["format"] = form
        if request.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in request.tools
            ]
        if not is_blank(request.system):
            # This mark serves the agent's other runs; the one below moves with the history.
            marked = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
            body["system"] = marked if self.endpoint.at_vendor else request.system
        if self.endpoint.at_vendor:
            body["cache_control"] = _CACHE
        body["messages"] = []
        return body

    def model_turn(self, message: AssistantMessage) -> list[Json]:
        content: list[Json] = []
        for block in message.content:
            if isinstance(block, ToolCall):
                call = {"id": block.id, "name": block.name}
                content.append({"type": "tool_use", **call, "input": block.arguments})
            elif isinstance(block, Text):
                content.append(_part(block))
            elif seal := block.thinking_signature:
                content.append(
                    {"type": "redacted_thinking", "data": seal}
                    if block.redacted
                    else {"type": "thinking", "thinking": block.thinking, "signature": seal}
                )
        return [{"role": "assistant", "content": content}]

    def user_turn(self, results: list[ToolResult], said: list[Part]) -> list[Json]:
        if results:
            return [{"role": "user", "content": [*map(_result, results), *map(_part, said)]}]
        return [{"role": "user", "content": _content(said)}]


def claude_settings(model: WireModel, level: ThinkingLevel | None) -> Json:
    """The output cap and the thinking, which are the same on Bedrock."""
    takes_effort = _TAKES_EFFORT.search(model.id)
    # The protocol demands an output cap, and a model refuses one above its own.
    is_claude = "claude" in model.id and "claude-3" not in model.id
    cap = 64_000 if takes_effort else 32_000 if is_claude else 8192
    if model.endpoint.info.max_tokens:
        cap = model.output_cap() or min(cap, model.endpoint.info.max_tokens)
    body: Json = {"max_tokens": cap}
    if level == "off":
        body["thinking"] = {"type": "disabled"}
    elif level and takes_effort:
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
        body["output_config"] = {"effort": "low" if level == "minimal" else level}
    elif level and cap > _BUDGETS["minimal"]:
        budget = max(_BUDGETS["minimal"], min(_BUDGETS.get(level, cap), cap * 3 // 4))
        body["thinking"] = {"type": "enabled", "budget_tokens": budget}
    return body


def claude_result(result: ToolResult) -> ToolResult:
    """Claude refuses an image in a result that is marked as an error, so words say it instead."""
    if result.is_error and any(isinstance(part, Image) for part in result.content):
        return replace(result, content=[Text("(failed)"), *result.content], is_error=False)
    return result


def _result(result: ToolResult) -> Json:
    result = claude_result(result)
    return {
        "type": "tool_result",
        "tool_use_id": result.tool_call_id,
        "content": _content(result.content),
        "is_error": result.is_error,
    }


def _content(blocks: Sequence[Part]) -> str | list[Json]:
    if len(blocks) == 1 and isinstance(blocks[0], Text):
        return blocks[0].text
    return [_part(block) for block in blocks]


def _part(block: Part) -> Json:
    if isinstance(block, Text):
        return {"type": "text", "text": block.text}
    source = {"type": "base64", "media_type": block.mime_type, "data": block.data}
    return {"type": "image" if isinstance(block, Image) else "document", "source": source}

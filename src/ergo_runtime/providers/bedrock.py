"""Amazon Bedrock's ConverseStream."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from ..messages import AssistantMessage, File, Image, Part, Text, ToolCall, ToolResult, kind_of
from .anthropic import STOP_REASONS, claude_result, claude_settings
from .failures import Reported
from .history import is_blank
from .levels import COMMON
from .model import Deltas, Request, ThinkingLevel
from .reader import Reader
from .schemas import claude_can_hold, is_closed
from .wire import Json, WireModel, encode

# Other models refuse a cache point, rather than ignore it.
_CACHES = re.compile(r"claude-(3-7|3-5-haiku|[a-z]+-\d)|nova-(\d+-)?(micro|lite|pro|premier)")
_CACHE_POINT = {"cachePoint": {"type": "default"}}


class _ToolUse(Struct, rename="camel", gc=False):
    input: str | None = None
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None


class _Reasoning(Struct, rename="camel", gc=False):
    text: str | None = None
    signature: str | None = None
    redacted_content: bytes | None = None


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    tool_use: _ToolUse | None = None
    reasoning_content: _Reasoning | None = None


class _Usage(Struct, rename="camel", gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class _Event(Struct, rename="camel", gc=False):
    """Its fields tell its kind, so the frame's headers are not needed."""

    content_block_index: int | None = None
    delta: _Part | None = None
    start: _Part | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class _Reader(Reader[_Event]):
    decoder = msgspec.json.Decoder(_Event, strict=False)
    stop_reasons = STOP_REASONS

    def __init__(self, deltas: Deltas) -> None:
        super().__init__(deltas)
        self._seals: defaultdict[int, bytearray] = defaultdict(bytearray)

    def take(self, event: _Event) -> bool:
        index = event.content_block_index
        if event.start and (use := event.start.tool_use):
            if use.type == "server_tool_use":  # which the server runs itself
                self.open.pop(index, None)
            else:
                self.open[index] = self.begin("call", use.name or "", use.tool_use_id or "")
        if part := event.delta or event.start:
            if part.reasoning_content:
                self._take_reasoning(index, part.reasoning_content)
            if part.text:
                self.say(self.block_at(index, "text"), part.text)
            if (use := part.tool_use) and (call := self.open.get(index)) and call.kind == "call":
                call.pieces.append(use.input or "")
            return True
        if reason := event.stop_reason:
            if reason.startswith("malformed_"):  # the model slipped, and may not on another try
                raise Reported(f"the reply ended with {reason}")
            self.stop = reason
        if usage := event.usage:
            self.count(
                input=usage.input_tokens,
                output=usage.output_tokens,
                cache_read=usage.cache_read_input_tokens,
                cache_write=usage.cache_write_input_tokens,
            )
            self.ended = self.stop is not None
        return bool(reason or usage)

    def message(self, model: str) -> AssistantMessage:
        for block in self.blocks:
            if seal := self._seals.get(id(block)):
                block.seal = (b64encode(seal) if block.kind == "redacted" else seal).decode()
        return super().message(model)

    def _take_reasoning(self, index: int | None, part: _Reasoning) -> None:
        if part.text:
            self.say(self.block_at(index, "thinking"), part.text)
        if part.signature:
            self._seals[id(self.block_at(index, "thinking"))] += part.signature.encode(
                errors="ignore"
            )
        if part.redacted_content:
            self._seals[id(self.block_at(index, "redacted"))] += part.redacted_content


@dataclass(slots=True)
class _Conversation:
    offers_tools: bool = False
    """If not, Bedrock refuses calls and results in the history, so they go as text."""
    documents: int = 0
    """No two may have the same name."""


class Wire(WireModel):
    reader = _Reader
    carries = frozenset({"image", "audio", "pdf"})
    legal_id = re.compile("[a-zA-Z0-9_.:-]{1,64}")
    extras = tuple(
        f"additionalModelRequestFields.{path}"
        for path in ("thinking.display", "reasoning_effort", "reasoningConfig")
    )

    @cached_property
    def _caches(self) -> bool:
        return self.endpoint.at_vendor and bool(_CACHES.search(self.id))

    @cached_property
    def _takes_rich_results(self) -> bool:
        """With a status and images, and the user's words in the same turn."""
        return "claude" in self.id or "nova" in self.id

    def holds_to_schema(self, request: Request) -> bool:
        return is_closed(request.output_schema) and claude_can_hold(request.output_schema)

    def body(self, request: Request) -> tuple[bytes, bytes]:
        self._now: _Conversation = request.cache.setdefault((self, "state"), _Conversation())
        return super().body(request)

    def opening(self, request: Request) -> Json:
        self._now.offers_tools, self._now.documents = bool(request.tools), 0
        body: Json = {}
        if "claude" in self.id:
            fields = claude_settings(self, request.thinking_level)
            cap = fields.pop("max_tokens")
        else:
            fields = self._effort(request.thinking_level) if request.thinking_level else {}
            cap = self.output_cap()
        if cap:
            body["inferenceConfig"] = {"maxTokens": cap}
        if fields:
            body["additionalModelRequestFields"] = fields
        if (schema := request.output_schema) is not None:
            structure = {"jsonSchema": {"name": "answer", "schema": encode(schema).decode()}}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
        if request.tools:
            specs = [
                {
                    "name": tool.name,
                    "description": tool.description or tool.name,
                    "inputSchema": {"json": tool.parameters},
                }
                for tool in request.tools
            ]
            body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
        if not is_blank(request.system):
            body["system"] = [{"text": request.system}, *([_CACHE_POINT] if self._caches else [])]
        body["messages"] = []
        return body

    def cache_marked(self, turn: Json) -> Json | None:
        # Nova refuses a cache point that follows a tool's result.
        if not self._caches or ("nova" in self.id and "text" not in turn["content"][-1]):
            return None
        return {**turn, "content": [*turn["content"], _CACHE_POINT]}

    def model_turn(self, message: AssistantMessage) -> list[Json]:
        content: list[Json] = []
        for block in message.content:
            if isinstance(block, Text):
                content.append({"text": block.text})
            elif isinstance(block, ToolCall) and self._now.offers_tools:
                use = {"toolUseId": block.id, "name": block.name, "input": _named(block.arguments)}
                content.append({"toolUse": use})
            elif isinstance(block, ToolCall):
                content.append(
                    {"text": f"(Called {block.name}: {encode(block.arguments).decode()})"}
                )
            elif seal := block.thinking_signature:
                signed = {"reasoningText": {"text": block.thinking, "signature": seal}}
                reasoning = {"redactedContent": seal} if block.redacted else signed
                content.append({"reasoningContent": reasoning})
        return [{"role": "assistant", "content": content}]

    def user_turn(self, results: list[ToolResult], said: list[Part]) -> list[Json]:
        blocks: list[Json] = []
        shown: list[Part] = []
        for result in results:
            if not self._now.offers_tools:
                outcome = "failed" if result.is_error else "returned"
                shown += [Text(f"({result.tool_name} {outcome}:)"), *result.content]
                continue
            block: Json = {"toolUseId": result.tool_call_id}
            result = claude_result(result)
            parts = result.content
            if self._takes_rich_results:
                block["status"] = "error" if result.is_error else "success"
            else:
                shown += [part for part in parts if isinstance(part, Image)]
                parts = [p if isinstance(p, Text) else Text("(an image, below)") for p in parts]
            blocks.append({"toolResult": {**block, "content": self._content(parts)}})
        rest = self._content([*shown, *said])
        if blocks and rest and not self._takes_rich_results:
            between = {"role": "assistant", "content": [{"text": "I have the results."}]}
            return [{"role": "user", "content": blocks}, between, {"role": "user", "content": rest}]
        return [{"role": "user", "content": blocks + rest}]

    def _content(self, parts: Sequence[Part]) -> list[Json]:
        content: list[Json] = []
        for part in parts:
            if isinstance(part, Text):
                content.append({"text": part.text})
                continue
            media = {"format": part.mime_type.partition("/")[2], "source": {"bytes": part.data}}
            if isinstance(part, File) and kind_of(part) == "pdf":
                # A document needs text beside it, and its own name may hold few characters.
                self._now.documents += 1
                document = {**media, "name": f"Document {self._now.documents}"}
                content += [{"document": document}, {"text": f"(That is the file {part.name}.)"}]
            else:
                content.append({kind_of(part): media})
        return content

    def _effort(self, level: ThinkingLevel) -> Json:
        """Converse passes these on unchecked, and each maker has its own."""
        effort = COMMON.get(level, level)
        if "nova-2" in self.id and level != "off":
            return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}}
        if "gpt-" in self.id and "gpt-oss" not in self.id:
            return {"reasoning": {"effort": effort}}
        return {} if level == "off" else {"reasoning_effort": effort}


def _named(value: Any) -> Any:
    """Bedrock refuses an empty key in a call's arguments, even one that its own model wrote."""
    if isinstance(value, dict):
        return {key: _named(inner) for key, inner in value.items() if key}
    return list(map(_named, value)) if isinstance(value, list) else value

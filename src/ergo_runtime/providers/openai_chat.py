"""Requests for OpenAI's Chat Completions, and for the many servers that copy it."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from ..messages import AssistantMessage, File, Image, Part, Text, Thinking, ToolCall, ToolResult
from .chat_reader import REASONING_FIELDS, ChatReader
from .endpoint import Endpoint
from .history import UNSIGNED, is_blank
from .model import Request
from .pool import Pool
from .schemas import is_closed
from .wire import Json, WireModel, encode

MISTRAL_ID = re.compile("[a-zA-Z0-9]{9}")
_MISTRAL_FAMILY = re.compile("(mis|mix|codes|devs|minis|magis|pix|vox)tral", re.I)
_CACHE = {"type": "ephemeral"}


class Wire(WireModel):
    reader = ChatReader
    carries = frozenset({"image", "audio", "pdf"})
    legal_id = re.compile("[!-~]{1,40}")
    extras: ClassVar[tuple[str, ...]] = (
        *("stream_options", "prompt_cache_key", "max_tokens", "max_completion_tokens"),
        *("reasoning_effort", "enable_thinking", "chat_template_kwargs", "reasoning", "thinking"),
    )

    def __init__(self, provider: str, model_id: str, endpoint: Endpoint, pool: Pool) -> None:
        super().__init__(provider, model_id, endpoint, pool)
        self.quirks = endpoint.info.quirks
        self._at_openai = endpoint.address.host.endswith((".openai.com", ".openai.azure.com"))
        if _MISTRAL_FAMILY.search(model_id):
            self.legal_id = MISTRAL_ID

    def holds_to_schema(self, request: Request) -> bool:
        # Other servers force every reply into the schema, so that no tool could be called.
        return self._at_openai or not request.tools

    def opening(self, request: Request) -> Json:
        body: Json = {"model": self.id, "stream": True, **self.options(request)}
        if cap := self.output_cap():
            usual = "max_completion_tokens" if self._at_openai else "max_tokens"
            body[self.quirks.get("maxTokensField") or usual] = cap
        if (schema := request.output_schema) is not None:
            body["response_format"] = {"type": "json_schema", "json_schema": answer_format(schema)}
        if request.tools:
            functions = [
                {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
                for tool in request.tools
            ]
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        system = {"role": "system", "content": request.system}
        body["messages"] = [] if is_blank(request.system) else [self.cache_marked(system) or system]
        return body

    def options(self, request: Request) -> Json:
        body: Json = {}
        if self.quirks.get("supportsUsageInStreaming", True):
            body["stream_options"] = {"include_usage": True}
        if self._at_openai and request.session_id:
            body["prompt_cache_key"] = request.session_id[:64]
        if level := request.thinking_level:
            on, effort = level != "off", "none" if level == "off" else level
            switches: dict[str, Json] = {
                "openrouter": {"reasoning": {"effort": effort}},
                "together": {"reasoning": {"enabled": on}},
                "qwen": {"enable_thinking": on},
                "string-thinking": {"thinking": effort},
            }
            switches["deepseek"] = switches["zai"] = {
                "thinking": {"type": "enabled" if on else "disabled"}
            }
            switches["qwen-chat-template"] = switches["chat-template"] = {
                "chat_template_kwargs": {"enable_thinking": on}
            }
            form = str(self.quirks.get("thinkingFormat"))
            body.update(switch := switches.get(form, {}))
            # Beside a switch, an effort is sent only to a server that is known to take both.
            if self.quirks.get("supportsReasoningEffort", not switch) and (
                not switch or (on and form != "openrouter")
            ):
                body["reasoning_effort"] = effort
        return body

    def cache_marked(self, turn: Json) -> Json | None:
        if self.quirks.get("cacheControlFormat") != "anthropic" or not turn["content"]:
            return None
        content = turn["content"]
        *parts, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {**turn, "content": [*parts, {**last, "cache_control": _CACHE}]}

    def model_turn(self, message: AssistantMessage) -> list[Json]:
        text = message.text
        turn: Json = {"role": "assistant", "content": None if is_blank(text) else text}
        calls: list[Json] = []
        for block in message.content:
            if isinstance(block, ToolCall):
                function = {"name": block.name, "arguments": encode(block.arguments).decode()}
                call = {"id": block.id, "type": "function", "function": function}
                unsigned = UNSIGNED if not calls and self._checks_signatures else None
                calls.append(_signed(call, block.thought_signature or unsigned))
            elif isinstance(block, Thinking):
                self.replay(block, turn)
            else:
                _signed(turn, block.text_signature)
        if calls:
            turn["tool_calls"] = calls
        if self._wants_reasoning and calls:
            turn.setdefault("reasoning_content", "")
        return [turn]

    def replay(self, block: Thinking, turn: Json) -> None:
        if block.redacted and block.thinking_signature:
            turn["reasoning_details"] = json.loads(block.thinking_signature)
        elif block.thinking_signature in REASONING_FIELDS:
            turn[block.thinking_signature] = block.thinking

    def user_turn(self, results: list[ToolResult], said: list[Part]) -> list[Json]:
        turns: list[Json] = []
        shown: list[Part] = []  # a tool message can't hold images, so the user's does
        for result in results:
            call_id, texts = result.tool_call_id, []
            for block in result.content:
                if isinstance(block, Text):
                    texts.append(block.text)
                else:
                    texts.append("(an image, in the next user message)")
                    shown += [Text(f"An image from {result.tool_name}, call {call_id}:"), block]
            turns.append({"role": "tool", "tool_call_id": call_id, "content": "\n".join(texts)})
            if self.quirks.get("requiresToolResultName"):
                turns[-1]["name"] = result.tool_name
        if shown or said:
            if results and (
                self.legal_id is MISTRAL_ID or self.quirks.get("requiresAssistantAfterToolResult")
            ):
                turns.append({"role": "assistant", "content": "I have the results."})
            turns.append({"role": "user", "content": self._content([*shown, *said])})
        return turns

    def file_part(self, file: File) -> Json:
        if file.mime_type.startswith("audio/"):
            kind = file.mime_type.removeprefix("audio/")
            form = {"mpeg": "mp3", "mp4": "m4a"}.get(kind, kind)
            return {"type": "input_audio", "input_audio": {"data": file.data, "format": form}}
        return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}

    def _content(self, blocks: Sequence[Part]) -> str | list[Json]:
        texts = [block.text for block in blocks if isinstance(block, Text)]
        return "\n\n".join(texts) if len(texts) == len(blocks) else list(map(self._part, blocks))

    def _part(self, block: Part) -> Json:
        if isinstance(block, Text):
            return {"type": "text", "text": block.text}
        if isinstance(block, Image):
            return {"type": "image_url", "image_url": {"url": data_url(block)}}
        return self.file_part(block)

    @cached_property
    def _checks_signatures(self) -> bool:
        """OpenRouter carries Gemini's signatures in `reasoning_details`, and fills them in."""
        return "gemini" in self.id.lower() and "openrouter" not in self.name + self.origin

    @cached_property
    def _wants_reasoning(self) -> bool:
        """DeepSeek refuses a call without the field, even one that another model made."""
        usual = self.quirks.get("thinkingFormat") == "deepseek"
        return bool(self.quirks.get("requiresReasoningContentOnAssistantMessages", usual))


def answer_format(schema: Json) -> Json:
    return {"name": "answer", "schema": schema, "strict": is_closed(schema)}


def data_url(part: Image | File) -> str:
    return f"data:{part.mime_type};base64,{part.data}"


def _signed(part: Json, seal: str | None) -> Json:
    if seal:
        part["extra_content"] = {"google": {"thought_signature": seal}}
    return part

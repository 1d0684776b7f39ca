"""How many tokens a conversation comes to: the server's count, and an estimate of the rest."""

from dataclasses import dataclass

from .messages import AssistantMessage, Message, Text, Thinking, ToolCall
from .providers.model import Request
from .text import json_text

_BYTES_A_TOKEN = 3.5
_ATTACHMENT = 1500
_FRAMING = 4


def size_tokens(size: int) -> int:
    return int(size / _BYTES_A_TOKEN)


def text_tokens(text: str) -> int:
    return size_tokens(len(text) if text.isascii() else len(text.encode(errors="replace")))


def _json_tokens(value: object) -> int:
    return text_tokens(json_text(value))


def message_tokens(message: Message) -> int:
    tokens = _FRAMING
    for block in message.content:
        if isinstance(block, Text):
            tokens += text_tokens(block.text)
        elif isinstance(block, Thinking):
            tokens += text_tokens(block.thinking)
        elif isinstance(block, ToolCall):
            tokens += _FRAMING + _json_tokens(block.arguments)
        else:
            tokens += _ATTACHMENT
    return tokens


def fixed_tokens(request: Request) -> int:
    """Of the system prompt and the tools."""
    tools = (
        text_tokens(tool.description) + _json_tokens(tool.parameters) for tool in request.tools
    )
    return text_tokens(request.system) + sum(tools)


@dataclass(slots=True)
class Gauge:
    """Follows one request as its messages grow, and looks at each of them once."""

    request: Request
    stale: int = 0
    """The counts in this many leading messages were made before a compaction."""
    _read: int = 0
    _tokens: int = 0

    def tokens(self) -> int:
        messages, unmeasured = self.request.messages, 0
        for index in range(len(messages) - 1, self._read - 1, -1):
            message = messages[index]
            if isinstance(message, AssistantMessage) and message.usage and index >= self.stale:
                self._tokens = message.usage.total
                break
            unmeasured += message_tokens(message)
        else:
            self._tokens = self._tokens or fixed_tokens(self.request)
        self._read = len(messages)
        self._tokens += unmeasured
        return self._tokens

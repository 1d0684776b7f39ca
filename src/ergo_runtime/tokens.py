"""How many tokens a conversation comes to: the server's count, and an estimate of the rest."""

from typing import TYPE_CHECKING

from msgspec import Struct, field

from .messages import AssistantMessage, Message, Text, Thinking, ToolCall
from .providers.model import Request, Window
from .text import json_text

if TYPE_CHECKING:
    from .compaction.past import Past

_BYTES_A_TOKEN = 3.5
_ATTACHMENT = 1500
_FRAMING = 4


def size_tokens(size: int) -> int:
    return int(size / _BYTES_A_TOKEN)


def text_tokens(text: str) -> int:
    return size_tokens(len(text) if text.isascii() else len(text.encode(errors="replace")))


def shortened(text: str, tokens: float, why: str = "") -> str:
    """The start and the end, if the whole comes to more than that."""
    if (whole := text_tokens(text)) <= tokens:
        return text
    half = max(int(len(text) * tokens / whole) - len(why) - 40, 0) // 2
    gap = f"{len(text) - 2 * half:,} characters left out {why}".rstrip()
    return f"{text[:half]}\n[{gap}]\n{text[len(text) - half :]}"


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


class Gauge(Struct):
    """Follows one request as its messages grow, and looks at each of them once."""

    request: Request
    stale: int = 0
    """The counts in this many leading messages were made before a compaction."""
    counted: int = 0
    """The server's latest count."""
    found: dict[str, Window] = field(default_factory=dict)
    """By model, the windows that this conversation has run into."""
    put_off_until: int = 0
    """The size below which another compaction is not worth trying."""
    past: "Past | None" = None
    """What the last compaction knew."""
    _read: int = 0
    _tokens: int = 0

    def tokens(self) -> int:
        messages, unmeasured = self.request.messages, 0
        for index in range(len(messages) - 1, self._read - 1, -1):
            message = messages[index]
            usage = message.usage if isinstance(message, AssistantMessage) else None
            # Some servers fill in zeros for what they don't count.
            if usage and usage.total > usage.output and index >= self.stale:
                self._tokens = self.counted = usage.total
                break
            unmeasured += message_tokens(message)
        else:
            self._tokens = self._tokens or fixed_tokens(self.request)
        self._read = len(messages)
        self._tokens += unmeasured
        return self._tokens

    def restart(self, stale: int) -> None:
        """The messages have been rewritten."""
        self.stale = stale
        self.counted = self.put_off_until = self._read = self._tokens = 0

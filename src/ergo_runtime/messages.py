"""The messages of a conversation, the same for every provider."""

from typing import Any, Literal

from msgspec import Struct

MAX_NESTING = 100
"""Of a tool call's arguments."""


class Record(Struct, rename="camel", omit_defaults=True):
    """Anything that is stored or sent as JSON."""


class FrozenRecord(Struct, rename="camel", omit_defaults=True, frozen=True):
    """A record that runs share, and so must not change."""


class Text(Record, tag="text"):
    """A piece of text in a message."""

    text: str
    text_signature: str | None = None
    """The provider's seal. Like every seal, it goes back only to the message's `origin`."""
    file_name: str | None = None
    """If it is an attached file, rather than what somebody said."""


class Thinking(Record, tag="thinking"):
    thinking: str
    thinking_signature: str | None = None
    """The provider's seal on the text or, if `redacted`, the sealed text itself."""
    redacted: bool = False


class Image(Record, tag="image"):
    data: str
    """Base64."""
    mime_type: str


class File(Record, tag="file"):
    """Audio, or a PDF."""

    data: str
    """Base64."""
    mime_type: str
    name: str


Part = Text | Image | File
InputKind = Literal["image", "audio", "pdf"]


def kind_of(part: Image | File) -> InputKind:
    if isinstance(part, Image):
        return "image"
    return "audio" if part.mime_type.startswith("audio/") else "pdf"


class ToolCall(Record, tag="toolCall"):
    """A model's request to run a tool."""

    name: str
    arguments: dict[str, Any]
    id: str = ""
    """Ours, given by the loop: providers omit and repeat theirs."""
    provider_id: str | None = None
    """The provider's, for the wire only. The loop drops one that the conversation has used."""
    malformed: str | None = None
    """The arguments as sent, when they are not a JSON object. Such a call never runs."""
    thought_signature: str | None = None


class Usage(Record, omit_defaults=False):
    """Tokens, each counted once: `input` leaves out those read from or written to a cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
        )


class _Message(Record, tag_field="role"):
    pass


class UserMessage(_Message, tag="user"):
    """A prompt, or a message from the inbox."""

    content: list[Part]

    @property
    def text(self) -> str:
        return text_of(self)


class AssistantMessage(_Message, tag="assistant"):
    """A model's reply: its text, reasoning and tool calls."""

    content: list[Text | Thinking | ToolCall]
    stop_reason: Literal["stop", "length", "refusal"] = "stop"
    """`refusal` covers filters and reasons we don't know. Tool calls are told by the content."""
    raw_stop_reason: str | None = None
    model: str = ""
    """PROVIDER/ID."""
    usage: Usage | None = None
    cost: float | None = None
    """US dollars; None if that is unknown."""
    origin: str | None = None
    """The protocol and address that made it, and so can take its seals back."""
    dropped: tuple[str, ...] = ()
    """What the server refused before it gave this reply, and so is left out from now on."""

    @property
    def text(self) -> str:
        return text_of(self)


class ToolResult(_Message, tag="toolResult"):
    """What a tool call gave, as the model is told."""

    tool_call_id: str
    tool_name: str
    content: list[Text | Image]
    is_error: bool = False
    provider_id: str | None = None
    details: dict[str, Any] | None = None
    """Facts for displays and later calls, such as a diff. The model never sees them."""

    @property
    def text(self) -> str:
        return text_of(self)


Message = UserMessage | AssistantMessage | ToolResult


def text_of(message: Message) -> str:
    return "".join([block.text for block in message.content if isinstance(block, Text)])

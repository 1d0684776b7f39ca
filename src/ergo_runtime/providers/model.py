"""What the loop asks of a model."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct, field

from ..messages import AssistantMessage, Message

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema object."""


class Request(Struct, frozen=True):
    """One agent's conversation. The same object is passed on every turn, as `messages` grows.

    Each call in `messages` is followed by exactly one result, in call order.
    """

    agent: str
    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    thinking_level: ThinkingLevel | None = None
    output_schema: dict[str, Any] | None = None
    """A JSON Schema for the final answer, where the protocol can hold a model to one."""
    session_id: str = ""
    """The same in every process that goes on with the session: a key for the provider's cache."""
    thread: int = 0
    """Tells apart the agents of a run, as in events. The entry agent is 0."""
    cache: dict[object, Any] = field(default_factory=dict)
    """Where a model may keep what it has encoded, so that it pays once for each message."""
    is_sampling: bool = False
    """An MCP server wrote it."""


class Window(NamedTuple):
    """A model's context window."""

    tokens: int
    sure: bool
    """It comes from the user or the server, and not from a list or a guess."""


class Deltas(Protocol):
    """Takes a reply's pieces as they arrive."""

    def text(self, text: str) -> None: ...

    def thinking(self, text: str) -> None: ...

    def notice(self, text: str) -> None:
        """Tell the user of something that isn't part of the reply."""


class Model(Protocol):
    """One that has `inputs`, a set of `InputKind`, is given no attachment of another kind.

    One that has `context_window`, in tokens, is given conversations that are compacted to fit.
    """

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        """Make one attempt. Raise `ProviderError` on failure; the runtime does the retrying."""
        ...

"""The seam for tools that are known only after connecting to something. MCP is behind it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

from .contract import Tool

EVERY_SERVER = "mcp:*"


def is_sourced(name: str) -> bool:
    """Whether this name, in a profile or a rule, is one for a source to answer."""
    return name[:5].lower().startswith(("mcp:", "mcp__"))


class Supply(NamedTuple):
    tools: dict[str, Tool]
    unmet: dict[str, str]
    """For each name that gave no tools, why."""
    notes: list[str]


class ToolSource(Protocol):
    version: int
    """Goes up whenever `supply` may give other tools than before."""
    secrets: list[str]
    """Text to keep out of logs, the longest first."""

    def knows(self, name: str) -> bool:
        """Whether the name may give tools, as far as can be told without connecting."""
        ...

    async def supply(
        self, required: Sequence[str], optional: Sequence[str], *, starting: bool
    ) -> Supply:
        """Only for an agent that is `starting` is a failed connection tried again."""
        ...

    def unconnected(self) -> Self:
        """A copy for another event loop."""
        ...

    async def aclose(self) -> None: ...

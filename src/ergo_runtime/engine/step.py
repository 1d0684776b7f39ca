"""One tool call on its way from the gate to its result."""

from typing import Any

from msgspec import Struct

from ..errors import ErgoError
from ..sessions.thread import OpenCall
from ..tools.context import ToolContext
from ..tools.contract import Tool
from .agent import Agent


class Step(Struct):
    """A call whose arguments are valid."""

    agent: Agent
    slot: OpenCall
    tool: Tool
    arguments: dict[str, Any]
    context: ToolContext | None = None
    questions: tuple[bytes, ...] = ()
    """Those that it has put since it was last started, as JSON."""
    uncovered: str | None = None
    """Why no checkpoint could be made for it."""
    doubted: bool = False
    """An extension wants a human asked, which no allow rule would change."""


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, ErgoError) else f"{type(error).__name__}: {error}"

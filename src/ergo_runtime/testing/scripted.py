"""A scripted model, for testing agents with no network and no key."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from ..errors import ProviderError
from ..messages import AssistantMessage, Text, Thinking, ToolCall
from ..providers.model import Deltas, Request

Turn = str | ToolCall | list[str | ToolCall] | AssistantMessage | Exception
"""One scripted reply. An exception is raised in its place."""
Step = Turn | Callable[[Request], Turn | Awaitable[Turn]]
"""A reply, or a function that makes one from the request."""


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A scripted reply that calls this tool."""
    return ToolCall(name, arguments)


class ScriptedModel:
    """Gives the replies of its script in order: one list for all agents, or a list for each.

    A reply is text, a `call`, a list of those, an error to raise, or a function of the request.
    """

    def __init__(self, script: Iterable[Step] | Mapping[str, Iterable[Step]]) -> None:
        scripts = script if isinstance(script, Mapping) else {"*": script}
        self._steps = {agent: iter(steps) for agent, steps in scripts.items()}
        self.requests: list[Request] = []
        """What the model was sent, as it stood at the time."""

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        request = replace(request, messages=list(request.messages))
        self.requests.append(request)
        step: Any = next(self._steps.get(request.agent) or self._steps.get("*") or iter(()), None)
        if step is None:
            raise ProviderError(f"The script has no more replies for {request.agent}.")
        turn = step(request) if callable(step) else step
        turn = await turn if inspect.isawaitable(turn) else turn
        if isinstance(turn, Exception):
            raise turn
        if not isinstance(turn, AssistantMessage):
            parts = turn if isinstance(turn, list) else [turn]
            blocks: list[Text | Thinking | ToolCall] = [
                Text(part) if isinstance(part, str) else ToolCall(part.name, part.arguments)
                for part in parts
            ]
            turn = AssistantMessage(blocks, model="scripted/model")
        if turn.text:
            deltas.text(turn.text)
        return turn

"""Keeping a conversation within its model's context window.

This file is the check before each request. The rest is imported when there is work for it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..engine.agent import Agent
from ..engine.asking import ask_model
from ..errors import ProviderError
from ..messages import AssistantMessage
from .window import TOO_LARGE, USABLE, learn_from_cut, learn_from_refusal, window_of

if TYPE_CHECKING:
    from .on_request import compact, context_use, switch_branch

__all__ = ["compact", "context_use", "reply_with_room", "switch_branch"]

MAX_OVERFLOWS = 3
"""Retries of one turn, each after a compaction that freed something."""
_WORTH_A_LOOK_UP = 50_000


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".on_request", __name__), name)


async def reply_with_room(agent: Agent) -> AssistantMessage:
    if not agent.tree.spec.options.compaction:
        return await ask_model(agent)
    tokens = agent.gauge.tokens()
    # The list of models is slow to load, and pricing the first reply loads it anyway.
    window = window_of(agent, listed=bool(agent.request.cache) or tokens > _WORTH_A_LOOK_UP)
    if window and tokens > max(window.tokens * USABLE, agent.gauge.put_off_until):
        from .room import before_overflow

        await before_overflow(agent, window)
    retries = MAX_OVERFLOWS
    while True:
        try:
            reply = await ask_model(agent)
        except ProviderError as error:
            if error.code not in TOO_LARGE:
                raise
            from .room import after_overflow

            tokens = learn_from_refusal(agent, agent.gauge, error)
            await after_overflow(agent, tokens, error, may_retry=retries > 0)
        else:
            if reply.stop_reason != "length" or not (retries and learn_from_cut(agent, reply)):
                return reply
            from .room import after_cut

            if not await after_cut(agent, reply, agent.attempt):
                return reply
        retries -= 1

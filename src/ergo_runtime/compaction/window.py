"""How large an agent's context window is: what we were told, and what its server has shown."""

import re

from ..engine.agent import Agent
from ..engine.asking import model_names
from ..errors import ProviderError
from ..messages import AssistantMessage
from ..providers.model import Window
from ..tokens import Gauge, fixed_tokens

USABLE = 0.75
"""The rest of the window is for the answer, and for the error of an estimate."""
TOO_LARGE = ("context-overflow", "request-too-large")

_COUNT = r"(?<![\d.])([1-9]\d{3,7})(?!\d)"
_NAMED_WINDOW = (
    rf"(?:context (?:length|size|window)|prompt length|token limit|configured limit|tokens allowed"
    rf"|the maximum)(?: is| of| only|:)* \(?{_COUNT}"
    rf"|{_COUNT} maximum|context limit: \d+ \+ \d+ > {_COUNT}|should be \[1, {_COUNT}"
)


def window_of(agent: Agent, *, listed: bool = True) -> Window | None:
    """Of the model that serves the agent now."""
    router, name = agent.tree.router, model_names(agent)[0]
    if found := agent.gauge.found.get(name):
        return found
    given = agent.tree.spec.options.context_window
    if own := router.own(name):
        tokens = given or getattr(own, "context_window", None)
        return Window(tokens, sure=True) if tokens else None
    catalog = router.catalog.in_region(agent.member.profile.region)
    return catalog.window(name, router.base_url(name), given, listed=listed)


def named_window(words: str) -> int | None:
    found = re.search(_NAMED_WINDOW, _plain_numbers(words), re.I)
    return int(found[found.lastindex or 0]) if found else None


def learn_from_refusal(agent: Agent, refused: Gauge, error: ProviderError) -> int:
    """Note what the error shows of the window. Gives the size of the request, as best we know."""
    tokens, router, name = refused.tokens(), agent.tree.router, model_names(agent)[0]
    words = getattr(error, "words", error.cause)  # the server's own, without our port number
    if error.code == "context-overflow" and (named := named_window(words)):
        if not router.own(name):
            router.catalog.learn_window(name, router.base_url(name), named)
        given = agent.tree.spec.options.context_window
        agent.gauge.found[name] = Window(min(named, given or named), sure=True)
        counts = map(int, re.findall(_COUNT, _plain_numbers(words)))
        plausible = [count for count in counts if named < count < 8 * tokens]
        return max(plausible, default=max(tokens, named * 11 // 10))
    # A guess, so it is this agent's alone: between what has worked and what has not.
    guess = (min(fixed_tokens(refused.request), tokens) + tokens) // 2
    guess = max(guess, min(refused.counted, tokens * 9 // 10))
    known = window_of(agent)
    agent.gauge.found[name] = Window(min(guess, known.tokens if known else guess), sure=False)
    return tokens


def learn_from_cut(agent: Agent, reply: AssistantMessage) -> bool:
    """Whether it was the window, and not the output limit, that cut this reply short."""
    if not (usage := reply.usage) or usage.output > usage.total // 2:
        return False
    known = window_of(agent)
    if known and abs(usage.total - known.tokens) < known.tokens // 100:
        return True
    # llama.cpp only says "length", but its windows are multiples of 256 and it fills them exactly.
    filled = usage.total % 256 == 0 and usage.output % 256 != 0
    if filled or reply.raw_stop_reason == "model_context_window_exceeded":
        agent.gauge.found[model_names(agent)[0]] = Window(usage.total, sure=False)
        return True
    return False


def _plain_numbers(words: str) -> str:
    return re.sub(r"(?<=\d),(?=\d{3})", "", words)

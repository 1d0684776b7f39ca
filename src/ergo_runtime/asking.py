"""Getting one reply: try, wait and try again, or fall back on the next model."""

import asyncio
from dataclasses import dataclass

from .errors import ProviderError
from .events import AttemptFailed, Notice, TextDelta, ThinkingDelta
from .messages import AssistantMessage, Usage
from .providers.model import Request
from .providers.retry import giving_up, wait_before_retry
from .sessions.entries import ModelChanged, Spent
from .tokens import Gauge, message_tokens, size_tokens
from .tree import Agent, Tree


@dataclass(slots=True)
class _Attempt:
    """Turns one request's deltas into events."""

    tree: Tree
    source: tuple[str, tuple[str, ...], int, int]
    shown: bool
    characters: int = 0

    def text(self, text: str) -> None:
        self.characters += len(text)
        if self.shown:
            self.tree.journal.emit(TextDelta(*self.source, text))

    def thinking(self, text: str) -> None:
        self.characters += len(text)
        if self.shown:
            self.tree.journal.emit(ThinkingDelta(*self.source, text))

    def notice(self, text: str) -> None:
        self.tree.journal.emit(Notice(*self.source[:3], text))


def model_names(agent: Agent) -> list[str]:
    """The model that serves the agent now, and then its fallbacks."""
    *earlier, last = agent.choices
    return [*(name for name in earlier if name not in agent.tree.journal.session.unavailable), last]


async def ask_model(agent: Agent, aside: Request | None = None) -> AssistantMessage:
    """The next reply or, unshown, the one to a request `aside` from the conversation.

    Raises `ProviderError`, `Throttled` if it is worth coming back, or `Paused` for the budget.
    """
    tree, thread, session = agent.tree, agent.thread, agent.tree.journal.session
    failures = 0
    while True:
        name, *spare = model_names(agent)
        tree.attempts += 1
        source = (session.run_id, thread.agents, thread.id, tree.attempts)
        attempt = _Attempt(tree, source, aside is None)
        try:
            # Held for the request alone, so a parent that waits for its children holds none.
            async with tree.request_slots:
                return await _request(agent, name, aside, attempt)
        except ProviderError as error:
            failures += 1
            wait = wait_before_retry(error, failures, tree.spec.options, hurry=bool(spare))
            tree.journal.emit(AttemptFailed(*attempt.source, error.cause, wait))
            if wait is None:
                if not (spare and error.unavailable):
                    raise giving_up(error) from None
                failures = 0
                async with tree.deciding:  # a sibling may have met the same outage
                    if name not in session.unavailable:
                        await tree.journal.record(thread, ModelChanged(name, spare[0], error.cause))
        await asyncio.sleep(wait or 0)


async def _request(
    agent: Agent, name: str, aside: Request | None, attempt: _Attempt
) -> AssistantMessage:
    """The loop records a turn. This records what any other request has cost."""
    tree = agent.tree
    tree.stop_if_cancelled()
    if cause := tree.journal.session.meter.exhausted(tree.budget):
        raise tree.out_of_budget(cause)
    model, gauge = tree.router.model(name), Gauge(aside) if aside else agent.gauge
    try:
        reply = await model.reply(aside or agent.request, attempt)
    except (ProviderError, asyncio.CancelledError) as error:
        if attempt.characters or not isinstance(error, ProviderError):
            usage = Usage(gauge.tokens(), size_tokens(attempt.characters))
            price = getattr(model, "price", None)
            await tree.journal.record(agent.thread, Spent(name, usage, price and price(usage)))
        raise
    if aside:
        estimate = 0 if reply.usage else gauge.tokens() + message_tokens(reply)
        spent = Spent(reply.model or name, reply.usage, reply.cost, estimate)
        await tree.journal.record(agent.thread, spent)
    return reply

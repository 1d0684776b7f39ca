"""Getting one reply: try, wait and try again, or fall back on the next model."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from ..errors import ProviderError
from ..events import AttemptFailed, Notice, TextDelta, ThinkingDelta
from ..messages import AssistantMessage, Usage
from ..providers.model import Model, Request
from ..providers.retry import giving_up, wait_before_retry
from ..sessions.entries import ModelChanged, Spent
from ..tokens import Gauge, message_tokens, size_tokens
from .agent import Agent
from .tree import Tree

if TYPE_CHECKING:
    from ..extensions import Activity


class _Attempt(Struct):
    """Turns one request's deltas into events."""

    tree: Tree
    source: tuple[str, tuple[str, ...], int, int]
    shown: bool
    left: int
    """The characters of text that an unshown reply may still have."""
    characters: int = 0
    cut: asyncio.Timeout | None = None

    def text(self, text: str) -> None:
        self.characters += len(text)
        if self.shown:
            self.tree.journal.emit(TextDelta(*self.source, text))
            return
        self.left -= len(text)
        if self.left < 0 and self.cut and self.cut.when() is None:
            self.cut.reschedule(0)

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


def ask_model(
    agent: Agent, aside: Request | None = None, most: int = 0
) -> Awaitable[AssistantMessage]:
    """The next reply or, unshown and cut at `most` characters, the one to a request `aside`.

    Raises `ProviderError`, `Throttled` if it is worth coming back, or `Paused` for the budget.
    """
    if agent.tree.hooks("watch"):
        from ..extensions.watching import watched_request

        work = partial(_insist, agent, aside, most)
        return watched_request(agent, model_names(agent)[0], aside, work)
    return _insist(agent, aside, most, None)


async def _insist(
    agent: Agent, aside: Request | None, most: int, activity: "Activity | None"
) -> AssistantMessage:
    tree, thread, session = agent.tree, agent.thread, agent.tree.journal.session
    failures = 0
    while True:
        name, *spare = model_names(agent)
        if tree.hooks("before_request"):
            from ..extensions.guards import check_request

            await check_request(agent, name, aside or agent.request)
        agent.attempt = tree.attempts = tree.attempts + 1
        source = (session.run_id, thread.agents, thread.id, tree.attempts)
        attempt = _Attempt(tree, source, aside is None, most)
        try:
            # Held for the request alone, so a parent that waits for its children holds none.
            async with tree.request_slots:
                return await _request(agent, name, aside, attempt, activity)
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
    agent: Agent, name: str, aside: Request | None, attempt: _Attempt, activity: "Activity | None"
) -> AssistantMessage:
    """The loop records a turn. This records what any other request has cost."""
    tree = agent.tree
    tree.stop_if_cancelled()
    if reached := tree.journal.session.meter.exhausted(tree.budget):
        raise tree.out_of_budget(*reached)
    model = tree.router.model(name, agent.member.profile.region)
    gauge = Gauge(aside) if aside else agent.gauge
    if activity:
        from ..extensions.watching import note_attempt

        note_attempt(activity, name, model)
    try:
        reply = await (
            _capped(model, aside, attempt) if aside else model.reply(agent.request, attempt)
        )
    except (ProviderError, asyncio.CancelledError, _Rambled) as error:
        if attempt.characters or not isinstance(error, ProviderError):
            usage = Usage(gauge.tokens(), size_tokens(attempt.characters))
            price = getattr(model, "price", None)
            await tree.journal.record(agent.thread, Spent(name, usage, price and price(usage)))
        if isinstance(error, _Rambled):
            return AssistantMessage([], "length")
        raise
    if aside:
        estimate = 0 if reply.usage else gauge.tokens() + message_tokens(reply)
        spent = Spent(reply.model or name, reply.usage, reply.cost, estimate)
        await tree.journal.record(agent.thread, spent)
    return reply


class _Rambled(Exception):
    pass


async def _capped(model: Model, request: Request, attempt: _Attempt) -> AssistantMessage:
    """We hang up, since a cap in the request would count thinking, and not all models take one."""
    try:
        async with asyncio.timeout(None) as attempt.cut:
            return await model.reply(request, attempt)
    except TimeoutError:
        if attempt.left >= 0:
            raise
        raise _Rambled from None

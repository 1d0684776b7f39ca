"""Agents, requests and tool calls as `watch` sees them. No watcher can change or fail them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from ..engine.agent import Agent
from ..engine.step import Step, explain
from ..engine.tree import Paused
from ..errors import Throttled
from ..messages import AssistantMessage, Text, text_of
from ..permissions.gate import Verdict
from ..providers.address import Address
from ..providers.model import Model, Request
from ..status import Outcome
from ..tools.contract import Reply
from . import Activity
from .guards import filtered, scope_of
from .hosting import Hook, failure


async def watched_agent(agent: Agent, work: Callable[[Agent], Awaitable[Outcome]]) -> Outcome:
    task = partial(agent.tree.scrub_json, "".join(map(text_of, agent.thread.asked[:1])))
    name, scope = agent.thread.name, scope_of(agent)
    activity = Activity("program" if agent.opening else "agent", name, scope, task)
    async with _watching(agent, activity):
        outcome = await work(agent)
        activity.status, activity.output = outcome.status, agent.tree.scrub(outcome.text)
        if outcome.status != "completed":
            activity.error_type = outcome.code or outcome.status
            activity.error = agent.tree.scrub(outcome.error or "")
        return outcome


async def watched_request(
    agent: Agent,
    model: str,
    aside: Request | None,
    work: Callable[[Activity], Awaitable[AssistantMessage]],
) -> AssistantMessage:
    request = aside or agent.request
    sent = partial(
        agent.tree.scrub_json, {"system": request.system, "messages": [*request.messages]}
    )
    activity = Activity("request", model, scope_of(agent), sent)
    if aside:
        activity.kind = "sampling" if aside.is_sampling else "summary"
    async with _watching(agent, activity):
        reply = await work(activity)
        activity.status, activity.output = "completed", agent.tree.scrub_json(reply)
        return reply


def note_attempt(activity: Activity, name: str, model: Model) -> None:
    address = getattr(getattr(model, "endpoint", None), "address", None)
    activity.server = (address.host, address.port) if isinstance(address, Address) else None
    activity.name, activity.attempts = name, activity.attempts + 1


async def watched_call(step: Step, verdict: Verdict, work: Callable[[], Awaitable[Reply]]) -> Reply:
    """The result is filtered first, so a watcher gets no more than the log does."""
    agent, kind = step.agent, "tool_error"
    arguments = partial(agent.tree.scrub_json, step.slot.call.arguments)
    activity = Activity("call", step.tool.name, scope_of(agent), arguments, step.slot.call.id)
    async with _watching(agent, activity):
        try:
            reply = await work()
        except (Exception, SystemExit) as error:
            reply, kind = Reply([Text(explain(error))], True), type(error).__name__
        reply = await filtered(step, reply, verdict)
        text = "".join(part.text for part in reply.content if isinstance(part, Text))
        activity.status, activity.output = "completed", agent.tree.scrub(text)
        if reply.is_error:
            activity.status, activity.error_type, activity.error = "failed", kind, activity.output
        return reply


@asynccontextmanager
async def _watching(agent: Agent, activity: Activity) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        try:
            for hook in agent.tree.hooks("watch"):
                await _harmless(agent, hook, partial(_enter, stack, agent, hook, activity))
            yield
        except (Paused, asyncio.CancelledError) as stop:
            waits = "paused" if isinstance(stop, Paused) else "cancelled"
            activity.status = "stopped" if agent.tree.halt else waits
            raise
        except BaseException as error:
            code = "throttled" if isinstance(error, Throttled) else getattr(error, "code", None)
            activity.error_type = code if isinstance(code, str) and code else type(error).__name__
            activity.status, activity.error = "failed", agent.tree.scrub(explain(error))
            raise


async def _enter(stack: AsyncExitStack, agent: Agent, hook: Hook, activity: Activity) -> None:
    """It has a stack of its own, so that it is thrown no exception, and can swallow none."""
    own, context = AsyncExitStack(), hook.function(activity)
    if isinstance(context, Awaitable):
        context = await context
    if hasattr(context, "__aenter__"):
        await own.enter_async_context(context)
    elif context is not None:
        own.enter_context(context)
    stack.push_async_callback(_harmless, agent, hook, own.aclose)


async def _harmless(agent: Agent, hook: Hook, work: Callable[[], Awaitable[None]]) -> None:
    task, tree = asyncio.current_task(), agent.tree
    assert task
    cancellations = task.cancelling()
    try:
        async with asyncio.timeout(hook.timeout):
            await work()
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if task.cancelling() > cancellations:
            raise asyncio.CancelledError from None
        if hook.extension not in tree.faulty_watchers:
            tree.faulty_watchers.add(hook.extension)
            agent.tell(f"The run goes on, though {failure(hook, error)}.")

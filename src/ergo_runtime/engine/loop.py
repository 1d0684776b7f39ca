"""The loop: read the thread, take one step, append. Every agent at every depth runs on it."""

import os

from ..compaction import reply_with_room
from ..errors import ProviderError, Throttled
from ..messages import AssistantMessage, Text, ToolCall, UserMessage
from ..sessions.entries import MessageAdded
from ..sessions.inbox import deliver
from ..sessions.session import PROGRAM
from ..sessions.thread import Thread
from ..shapes import Misfit, Shape
from ..status import Outcome
from ..tokens import message_tokens
from .agent import Agent
from .calls import settle_calls
from .tree import Paused, Tree

WARN_AT_REPEATS = 3
STOP_AT_REPEATS = 6
_REPEAT_WARNING = (
    f"The same tool calls have now given the same results {WARN_AT_REPEATS} times. "
    "Try something else or give your answer: if this goes on, the run will be stopped."
)


async def run_agent(tree: Tree, thread: Thread, shape: Shape | None) -> Outcome:
    """Work until the agent ends. Raises `Paused` to wait for a human, a rate limit or a budget."""
    agent = Agent(tree, thread, shape)
    if tree.hooks("watch"):
        from ..extensions.watching import watched_agent

        return await watched_agent(agent, _work)
    return await _work(agent)


async def _work(agent: Agent) -> Outcome:
    tree, thread = agent.tree, agent.thread
    if agent.needs_equipping and (cause := await agent.equip()):
        if not (thread.turns or thread.calls or tree.journal.session.applying):
            return Outcome("failed", error=cause, code="missing-tools")
        tree.halt = Outcome("stopped", error=cause, code="missing-tools")  # its work is kept
        raise Paused
    if agent.opening:
        from ..programs import run_opening

        return await run_opening(agent, agent.opening)
    while True:
        if agent.member.profile.external and not _has_answered(thread):
            if failure := await _take_turn(agent):
                return failure
            continue
        if thread.calls:
            await settle_calls(agent)
            continue
        last = thread.messages[-1]
        if not thread.id and await deliver(
            tree.journal, answered=isinstance(last, AssistantMessage)
        ):
            continue
        if isinstance(last, AssistantMessage):
            if outcome := await _shaped(agent, _conclusion(last, thread)):
                return outcome
            continue
        if stop := _running_away(thread, tree.spec.options.max_agent_turns):
            return stop
        if thread.repeats == WARN_AT_REPEATS and not isinstance(last, UserMessage):
            await tree.journal.record(thread, MessageAdded(UserMessage([Text(_REPEAT_WARNING)])))
        if agent.needs_equipping:
            await agent.equip()
        if failure := await _take_turn(agent):
            return failure


def _has_answered(thread: Thread) -> bool:
    return isinstance(last := thread.messages[-1], AssistantMessage) and last.model != PROGRAM


async def _take_turn(agent: Agent) -> Outcome | None:
    """Gives the failure, if it fails."""
    tree = agent.tree
    tree.stop_if_suspended()
    turns = tree.budget.turns
    if turns and tree.journal.session.meter.turns + tree.turns_under_way >= turns:
        raise tree.out_of_budget(
            "turns", f"The run has used its budget of {turns:,} turn{'s' * (turns > 1)}."
        )
    if late := tree.out_of_time():  # steps that never wait would outrun the timer
        raise late
    tree.turns_under_way += 1
    try:
        if agent.member.profile.external:
            from ..integrations.acp import take_turn

            await take_turn(agent)
            return None
        reply = _with_own_ids(await reply_with_room(agent), agent.thread)
        estimate = 0 if reply.usage else agent.gauge.tokens() + message_tokens(reply)
        await tree.journal.record(agent.thread, MessageAdded(reply, estimate=estimate))
    except Throttled as error:
        tree.halt = Outcome("stopped", error=str(error), retry_at=error.retry_at)
        raise Paused from None
    except ProviderError as error:
        return Outcome("failed", agent.thread.last_words, str(error), code=error.code or None)
    finally:
        tree.turns_under_way -= 1
    return None


def _conclusion(reply: AssistantMessage, thread: Thread) -> Outcome:
    if reply.stop_reason == "refusal":
        reason = reply.raw_stop_reason or "no reason given"
        return Outcome("refused", reply.text, f"The model declined to answer ({reason}).")
    if reply.stop_reason == "length":
        cause = "The answer was cut off at the model's output limit."
        return Outcome("stopped", reply.text, cause, limit="tokens")
    if not reply.text.strip():
        return Outcome("failed", thread.last_words, "The model ended its turn without an answer.")
    return Outcome("completed", reply.text)


async def _shaped(agent: Agent, outcome: Outcome) -> Outcome | None:
    """None if the answer lacks its shape and the model has been asked again."""
    if agent.shape is None or outcome.status != "completed":
        return outcome
    try:
        return Outcome("completed", await agent.shape.take(outcome.text))
    except Misfit as fault:
        cause = f"The answer doesn't fit its schema: {str(fault).rstrip('.')}."
    if agent.thread.repairs >= agent.tree.spec.options.repairs:
        return Outcome("failed", outcome.text, cause, code="invalid-output")
    again = UserMessage([Text(f"{cause} Send it again, corrected, as JSON alone.")])
    await agent.tree.journal.record(agent.thread, MessageAdded(again, repair=True))
    return None


def _running_away(thread: Thread, max_turns: int) -> Outcome | None:
    if thread.turns >= max_turns:
        cause = f"{thread.name} reached the ceiling of {max_turns} turns."
        return Outcome("stopped", thread.last_words, cause, limit="turns")
    if thread.repeats >= STOP_AT_REPEATS:
        cause = f"{thread.name} repeated the same calls {thread.repeats} times to no effect."
        return Outcome("stopped", thread.last_words, cause)
    return None


def _with_own_ids(reply: AssistantMessage, thread: Thread) -> AssistantMessage:
    if reply.stop_reason == "refusal":
        reply.content = [block for block in reply.content if not isinstance(block, ToolCall)]
    used: set[str | None] = set()
    for block in reply.content:
        if isinstance(block, ToolCall):
            block.id = f"call_{os.urandom(12).hex()}"
            if block.provider_id in used or block.provider_id in thread.provider_ids:
                block.provider_id = None
            used.add(block.provider_id)
    return reply

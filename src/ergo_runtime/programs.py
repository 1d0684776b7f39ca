"""Runs that code leads: one call to a tool that runs agents, asks, or applies a proposal.

It is a call like any other, so the log, the gate, pauses and crash recovery are the loop's.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from .calls import settle_calls
from .messages import AssistantMessage, Text, ToolCall, ToolResult
from .resources.profile import Profile
from .resources.root import Root
from .sessions import entries
from .sessions.session import PROGRAM, Offer
from .shapes import Misfit
from .status import Outcome
from .tree import Agent


@dataclass(frozen=True)
class Program:
    """Give this to `Runtime.start` in place of an agent.

    Args:
        tool: One of the runtime's tools. A parameter `prompt` gets the run's prompt.
        agents: Those that it may run.
        arguments: For its other parameters, as JSON values.
        name: What heads the chain of agents, if not the tool's name.
        root: Where its agents' names resolve first.
    """

    tool: Callable[..., Any] | str
    agents: Sequence[str | Profile] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    root: Root | None = None

    def as_program(self) -> "Program":
        return self


class Procedure(Protocol):
    """A program, or what stands for one, such as a graph."""

    def as_program(self) -> Program: ...


async def run_opening(agent: Agent, opening: entries.Opening) -> Outcome:
    """Make the call, and answer with its result. Each step is skipped if the log has it."""
    thread, journal = agent.thread, agent.tree.journal
    if not thread.turns:
        call = ToolCall(opening.tool, opening.arguments, f"call_{os.urandom(12).hex()}")
        await journal.record(thread, entries.MessageAdded(AssistantMessage([call], model=PROGRAM)))
    if thread.calls:
        if journal.session.applying:
            await _approve(agent, journal.session.applying)
        await settle_calls(agent)
    result = next(m for m in reversed(thread.messages) if isinstance(m, ToolResult))
    outcome = _outcome(agent, result)
    if outcome.status == "completed" and thread.turns == 1:
        answer = AssistantMessage([Text(outcome.text or "Done.")], model=PROGRAM)
        await journal.record(thread, entries.MessageAdded(answer))
    return outcome


async def _approve(agent: Agent, offer: Offer) -> None:
    """To apply a proposal is to approve that call, on the files as they were."""
    (slot,), made = agent.thread.calls.values(), offer.entry
    if slot.started or slot.request:
        return
    request = entries.ApprovalRequested(
        slot.call.id, made.tier, made.reason, made.target, made.diff, made.seen
    )
    await agent.tree.journal.record(agent.thread, request)
    approval = entries.ApprovalDecided(slot.call.id, request.seq, True)
    await agent.tree.journal.record(agent.thread, approval)


def _outcome(agent: Agent, result: ToolResult) -> Outcome:
    """A failure's details may hold a `code`, and the `text` that there is to show for it."""
    if result.is_error:
        details = result.details or {}
        return Outcome("failed", details.get("text", ""), result.text, code=details.get("code"))
    try:
        return Outcome("completed", agent.shape.read(result.text) if agent.shape else result.text)
    except Misfit as fault:
        cause = f"The result doesn't fit its schema: {fault}."
        return Outcome("failed", result.text, cause, code="invalid-output")

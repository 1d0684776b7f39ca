"""Runs that code leads: one call to a tool that runs agents, asks, or applies a proposal.

It is a call like any other, so the log, the gate, pauses and crash recovery are the loop's.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Protocol
from weakref import WeakValueDictionary

from .engine.agent import Agent
from .engine.calls import MAX_RESULT_CHARACTERS, settle_calls
from .errors import InputError
from .messages import AssistantMessage, FrozenRecord, Text, ToolCall, ToolResult
from .resources.profile import Profile
from .resources.root import Root
from .sessions import entries
from .sessions.session import PROGRAM, Offer
from .sessions.thread import Thread
from .shapes import Misfit, Shape, shape_of
from .status import Outcome
from .text import json_value
from .tools.contract import Reply


@dataclass(frozen=True)
class Program:
    """Give this to `Runtime.start` in place of an agent.

    Args:
        tool: One of the runtime's tools. A parameter `prompt` gets the run's prompt.
        agents: Those that it may run.
        arguments: For its other parameters, as JSON values.
        name: What heads the chain of agents, if not the tool's name.
        root: Where its agents' names resolve first.
        needs_prompt: Whether an empty prompt is a mistake.
        blame: Adds its place in the procedure to the fault of the agent with this name.
    """

    tool: Callable[..., Any] | str
    agents: Sequence[str | Profile] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    root: Root | None = None
    needs_prompt: bool = False
    blame: Callable[[str, InputError], InputError] = lambda _, fault: fault

    def as_program(self) -> "Program":
        return self


class Procedure(Protocol):
    """A program, or what stands for one, such as a graph."""

    def as_program(self) -> Program: ...


_SHAPES: WeakValueDictionary[str, Shape] = WeakValueDictionary()
_PROCESS = os.urandom(8).hex()


class Output(FrozenRecord, frozen=True, dict=True):
    """A shape among a program's arguments.

    A type's own validators hold in the process that gave it. In another, its schema stands in.
    """

    schema: dict[str, Any]
    token: str = ""

    @classmethod
    def of(cls, output: Any) -> "Output | None":
        if (shape := shape_of(output)) is None:
            return None
        made = cls(json_value(shape.schema), f"{_PROCESS}-{os.urandom(8).hex()}")
        _SHAPES[made.token] = vars(made)["kept"] = shape
        return made

    def shape(self) -> Shape:
        return _SHAPES.get(self.token) or Shape(self.schema)


def answer(text: str) -> Reply:
    """A program's answer, which stays whole however long it is."""
    return Reply(
        [Text(text)], details={"text": text} if len(text) > MAX_RESULT_CHARACTERS else None
    )


def failure(cause: str, code: str, text: str = "") -> Reply:
    """Fails the run with this `error_code`, and with the text that there is to show for it."""
    return Reply([Text(cause)], is_error=True, details={"code": code, "text": text})


async def run_opening(agent: Agent, opening: entries.Opening) -> Outcome:
    """Make the call, and answer with its result. Each step is skipped if the log has it."""
    thread, journal = agent.thread, agent.tree.journal
    if not _replies(thread):
        call = ToolCall(opening.tool, opening.arguments, f"call_{os.urandom(12).hex()}")
        await journal.record(thread, entries.MessageAdded(AssistantMessage([call], model=PROGRAM)))
    if thread.calls:
        if journal.session.applying:
            await _approve(agent, journal.session.applying)
        await settle_calls(agent)
    result = next(m for m in reversed(thread.messages) if isinstance(m, ToolResult))
    outcome = await _outcome(agent, result)
    if outcome.status == "completed" and _replies(thread) == 1:
        said = AssistantMessage([Text(outcome.text or "Done.")], model=PROGRAM)
        await journal.record(thread, entries.MessageAdded(said))
    return outcome


def _replies(thread: Thread) -> int:
    """In this run. `turns` won't do: it starts afresh when a run that a limit stopped goes on."""
    since = takewhile(lambda message: message is not thread.asked[0], reversed(thread.messages))
    return sum(isinstance(message, AssistantMessage) for message in since)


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


async def _outcome(agent: Agent, result: ToolResult) -> Outcome:
    details = result.details or {}
    if result.is_error:
        return Outcome("failed", details.get("text", ""), result.text, code=details.get("code"))
    text = details.get("text", result.text)
    try:
        return Outcome("completed", await agent.shape.take(text) if agent.shape else text)
    except Misfit as fault:
        cause = f"The result doesn't fit its schema: {fault}."
        return Outcome("failed", text, cause, code="invalid-output")

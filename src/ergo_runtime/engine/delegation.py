"""Starting a delegate: the checks, then the same loop on a thread of its own."""

from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from ..concurrency import together
from ..errors import InputError, ToolError
from ..messages import Text, UserMessage
from ..resources.large_teams import deferred_instructions
from ..resources.profile import MAY_DELEGATE_TO, Profile, name_key
from ..sessions.entries import AgentFinished, AgentStarted
from ..sessions.thread import OpenCall, Thread
from ..status import Outcome
from ..text import well_formed
from ..tools.context import Task
from .agent import Agent
from .loop import run_agent
from .offering import missing_tools
from .tree import Paused

T = TypeVar("T")


async def delegate(
    caller: Agent, slot: OpenCall, tasks: Sequence[Task]
) -> list[tuple[str, Outcome]]:
    """A child that fails or pauses doesn't disturb its siblings."""
    if len(tasks) > 1 and caller.tree.spec.options.parallel_tools:
        return await side_by_side([_run_task(caller, slot, task) for task in tasks])
    return [await _run_task(caller, slot, task) for task in tasks]


async def side_by_side(jobs: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """If one has to wait, the others still get as far as they can before the run pauses."""

    async def until_paused(job: Coroutine[Any, Any, T]) -> list[T]:
        with suppress(Paused):
            return [await job]
        return []

    ends = await together([until_paused(job) for job in jobs])
    if not all(ends):
        raise Paused
    return [end for (end,) in ends]


async def _run_task(caller: Agent, slot: OpenCall, task: Task) -> tuple[str, Outcome]:
    tree = caller.tree
    try:
        child = await _child(caller, slot, task)
    except (ToolError, InputError) as refusal:
        return "", Outcome("failed", error=str(refusal))
    outcome = child.outcome
    if outcome is None:
        try:
            outcome = await run_agent(tree, child, task.shape)
        except Exception as error:  # a host's own model may raise anything
            outcome = Outcome("failed", child.last_words, f"{type(error).__name__}: {error}")
        await tree.journal.record(child, AgentFinished(outcome))
    return f"session {tree.journal.session.id}, thread {child.id}", outcome


async def _child(caller: Agent, slot: OpenCall, task: Task) -> Thread:
    """The task's thread: the one that the log already has, or a new one."""
    async with caller.tree.deciding:  # so that siblings can't slip past the cap together
        if task.key not in (slot.children or ()):
            place = _check(caller, task.agent)
            started = AgentStarted(
                slot.call.id,
                task.key,
                place,
                UserMessage([Text(well_formed(task.text))]),
                task.shape.schema if task.shape else None,
                task.tools,
                task.seat,
                deferred_instructions(caller.tree.spec.team.members[place]),
            )
            await caller.tree.journal.record(caller.thread, started)
    child = (slot.children or {})[task.key]
    if child.name != task.agent and name_key(child.name) != name_key(task.agent):
        fix = "The code has changed since the run began, or its steps need keys."
        raise ToolError(f"Step {task.key} was {child.name}'s, and is now {task.agent}'s.", fix)
    return child


def _check(caller: Agent, name: str) -> int:
    """The target's place in the team, if this delegation may happen."""
    tree, delegates = caller.tree, caller.member.delegates
    # `delegates` holds only the listed agents that were visible and trusted when the run began.
    place = delegates.get(name)
    if place is None:
        place = next((at for key, at in delegates.items() if key.lower() == name_key(name)), None)
    if place is None:
        listed = ", ".join(sorted(delegates)) or "none"
        raise ToolError(f"'{name}' is not one of your delegates.", f"They are: {listed}.")
    target = tree.spec.team.members[place].profile
    if not caller.opening:  # a program's agents are entries that its author chose
        _check_limits(caller, target)
    if fault := missing_tools(target, tree.host_tools, tree.source()):
        raise fault
    if place not in tree.routed:
        tree.router.check(target)  # raises for a route that can't be used
        tree.routed.add(place)
    return place


def _check_limits(caller: Agent, target: Profile) -> None:
    spec, profile = caller.tree.spec, caller.member.profile
    options, threads = spec.options, caller.tree.journal.session.threads
    top = 2 if spec.opening else 1
    if "subagent" not in caller.tools:
        raise ToolError(f"{profile.name} lacks the subagent tool, so it can't delegate.")
    if target.role not in MAY_DELEGATE_TO[profile.role]:
        raise ToolError(f"A {profile.role} agent can't delegate to a {target.role} agent.")
    if len(caller.thread.agents) - top >= options.max_depth:
        raise ToolError(
            f"Delegation is limited to a depth of {options.max_depth}.", "Do it yourself."
        )
    if sum(len(thread.agents) > top for thread in threads.values()) >= options.max_children:
        raise ToolError(
            f"This run has used all its {options.max_children} delegations.", "Do it yourself."
        )

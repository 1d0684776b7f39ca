"""Settling the calls of one reply: validate, pass the gate, record, run."""

import asyncio
import os
from functools import partial
from typing import Any

from ..concurrency import in_thread, together
from ..errors import ToolError, did_you_mean
from ..messages import MAX_NESTING, AssistantMessage, Text, ToolCall, ToolResult
from ..permissions.gate import Verdict
from ..permissions.workspace import Workspace
from ..sessions import entries
from ..text import excerpt
from ..tools.builtin import BUILTIN_NAMES
from ..tools.contract import Reply, Tool
from .agent import Agent
from .consent import Settled, Withheld, pass_gate, request_ahead
from .offering import only_reads
from .step import Step, explain
from .step_context import context_for
from .tree import Aborted, Paused

MAX_RESULT_CHARACTERS = 400_000


async def settle_calls(agent: Agent) -> None:
    """Give each open call its result, as if they ran in order, or raise `Paused`."""
    groups: list[list[Step]] = []
    overlapping = False
    for slot in [slot for slot in agent.thread.calls.values() if not slot.result]:
        try:
            step = Step(agent, slot, *_validate(agent, slot.call))
        except (Exception, SystemExit) as error:  # a parameter's own validator may raise anything
            await _record_result(agent, slot.failure(explain(error)))
            continue
        joins, overlapping = overlapping, _may_overlap(agent, step)
        if joins and overlapping:
            groups[-1].append(step)
        else:
            groups.append([step])
    for index, group in enumerate(groups):
        if not all(await together([_settle(step) for step in group])):
            if not agent.tree.halt:
                await request_ahead([step for rest in groups[index:] for step in rest])
            raise Paused


def _validate(agent: Agent, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
    reply = agent.thread.messages[-1]
    if isinstance(reply, AssistantMessage) and reply.stop_reason == "length":
        raise ToolError(
            "Your reply was cut off at the output limit, so no call in it ran.",
            "Send less at once.",
        )
    if (tool := agent.tools.get(call.name)) is None:
        names = sorted(agent.tools)
        fix = f"{did_you_mean(call.name, names)}Your tools are: {', '.join(names) or 'none'}."
        if agent.tree.spec.policy.mode == "propose":  # a decision may rest on that call
            cause = f"{agent.thread.name} called '{excerpt(call.name, 100)}', a tool that it lacks."
            raise Aborted(cause, "unknown-tool")
        raise ToolError(f"You have no tool '{excerpt(call.name, 100)}'.", fix)
    if call.malformed is not None:
        sent = excerpt(call.malformed, 2000)
        wanted = f"a JSON object of at most {MAX_NESTING} levels"
        raise ToolError(f"Nothing was run, as the arguments are not {wanted}: {sent}")
    arguments = tool.signature.parse(call.arguments)
    if tool.name not in BUILTIN_NAMES:
        # A host's tool opens paths from the process's folder, which may not be the workspace.
        for name in filter(None, (tool.reads, tool.writes)):
            arguments[name] = _absolute(arguments[name], agent.tree.workspace)
    return tool, arguments


def _absolute(value: Any, workspace: Workspace) -> Any:
    if isinstance(value, (list, tuple, set)):
        return type(value)(_absolute(item, workspace) for item in value)
    return None if value is None else type(value)(workspace.spell(str(value)))


def _may_overlap(agent: Agent, step: Step) -> bool:
    if not agent.tree.spec.options.parallel_tools:
        return False
    if step.tool.name != "subagent":
        return step.tool.concurrent
    # Delegating only reads, but the delegates may write.
    jobs = [*(step.arguments["tasks"] or ()), *(step.arguments["chain"] or ())]
    places = map(
        agent.member.delegates.get, [job.agent for job in jobs] or [step.arguments["agent"]]
    )
    return all(place is not None and only_reads(agent.tree, place) for place in places)


async def _settle(step: Step) -> bool:
    """False if the call still has to wait."""
    tree, slot = step.agent.tree, step.slot
    cancellations = _cancellations()
    try:
        result = _result(slot.call, await _run(step))
    except Paused:
        return False
    except Settled as settled:
        result = _result(slot.call, Reply([Text(str(settled))]))
    except Withheld as refusal:
        result = slot.failure(str(refusal), withheld=True)
    except asyncio.CancelledError:
        if tree.cancelled.is_set() or _cancellations() > cancellations:
            output = step.context.partial_output if step.context else ""
            output = "" if tree.hooks("after_call") else output  # there is no time to filter it
            tree.partial_outputs[slot.call.id] = tree.scrub(output)
            raise
        result = slot.failure("The tool was cancelled from within.")
    except (Exception, SystemExit) as error:
        reply = Reply([Text(explain(error))], is_error=True)
        if tree.hooks("after_call"):  # a preview's error may quote a file
            from ..extensions.guards import filtered

            reply = await filtered(step, reply)
        result = _result(slot.call, reply)
    finally:
        step.context = None  # it refers to the step, so both would wait for the collector
    await _record_result(step.agent, result)
    return True


async def _run(step: Step) -> Reply:
    """The only place where a tool runs."""
    tree, slot = step.agent.tree, step.slot
    tree.stop_if_cancelled()
    tree.stop_if_suspended()
    verdict = await pass_gate(step)
    if tree.checkpoints and _writes_a_huge_file(step):  # it may refuse, and so spare the copy
        await step.tool.preview(step.arguments, context_for(step))
    try:
        checkpoint = await _checkpoint(step, verdict)
    except ToolError as error:
        checkpoint, step.uncovered = None, error.cause.rstrip(".")
        if verdict.tier == "reversible" and tree.policy.mode != "bypassPermissions":
            verdict = await pass_gate(step)  # its tier promised an undo
    started = entries.ToolStarted(slot.call.id, verdict.tier, verdict.confined, checkpoint)
    await tree.journal.record(step.agent.thread, started)
    try:
        if verdict.tier != "read_only":
            await tree.journal.sync()
        tree.stop_if_cancelled()
        context = context_for(step, confined=verdict.confined)
        if tree.extensions:
            from ..extensions.watching import watched_call

            return await watched_call(
                step, verdict, partial(step.tool.call, step.arguments, context)
            )
        return await step.tool.call(step.arguments, context)
    finally:
        if checkpoint:
            await _close_checkpoint(step, checkpoint)


def _written(step: Step) -> list[str]:
    paths = step.tool.paths_in(step.arguments)
    return [step.agent.tree.workspace.resolve(path) for path, writing in paths if writing]


def _writes_a_huge_file(step: Step) -> bool:
    if not step.tool.writes:
        return False
    from ..tools.files import MAX_EDIT_BYTES

    return any(os.path.isfile(p) and os.path.getsize(p) > MAX_EDIT_BYTES for p in _written(step))


async def _checkpoint(step: Step, verdict: Verdict) -> str | None:
    tree = step.agent.tree
    changes = step.tool.writes or (verdict.confined and verdict.tier != "read_only")
    if not (changes and (checkpoints := tree.checkpoints)):
        return None
    paths = _written(step) if step.tool.writes else None
    session_id = tree.journal.session.id
    return await in_thread(lambda: checkpoints.before(session_id, tree.workspace, paths))


async def _close_checkpoint(step: Step, before: str) -> None:
    tree, thread = step.agent.tree, step.agent.thread
    session, checkpoints = tree.journal.session, tree.checkpoints
    assert checkpoints
    try:
        change = await in_thread(lambda: checkpoints.after(session.id, tree.workspace, before))
    except ToolError as error:
        step.agent.tell(f"What {step.tool.name} changed was not recorded for undo. {error}")
    else:
        await tree.journal.record(thread, entries.FilesChanged(step.slot.call.id, change))


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0


def _result(call: ToolCall, reply: Reply) -> ToolResult:
    return ToolResult(
        call.id, call.name, reply.content, reply.is_error, call.provider_id, reply.details
    )


async def _record_result(agent: Agent, result: ToolResult) -> None:
    for block in result.content:
        if isinstance(block, Text):
            block.text = excerpt(agent.tree.scrub(block.text), MAX_RESULT_CHARACTERS)
    if result.details and "diff" in result.details:
        result.details["diff"] = agent.tree.scrub(result.details["diff"])
    await agent.tree.journal.record(agent.thread, entries.MessageAdded(result))

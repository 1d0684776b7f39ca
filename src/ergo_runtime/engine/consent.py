"""Whether a call may run: the gate's verdict and, where that is to ask, a human's.

A request is in the log before anyone is asked, so another process can answer it days later.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, TypeVar

from msgspec.json import encode

from ..concurrency import in_thread
from ..errors import Declined, ToolError, Unanswered
from ..events import Question
from ..permissions.gate import Verdict
from ..sessions import entries
from ..sessions.opening import decided
from ..sessions.session import PLAN_TOOL
from .step import Step, explain
from .step_context import context_for
from .tree import Paused

T = TypeVar("T")

_NEEDLESS = "Nothing was done: all is already as this call would leave it."
_PROPOSED = "Recorded as a proposal, for others to decide on later. It has not been carried out."
_UNKNOWN_OUTCOME = "it was started before a crash, so it may already have had its effect"


class Withheld(Exception):
    """The gate or a human said no."""


class Settled(Exception):
    """The call is neither put to a human nor run, and that is no failure."""


async def pass_gate(step: Step) -> Verdict:
    """Returns only if the call may run now."""
    slot, verdict = step.slot, await _judge(step)
    if verdict.action == "deny":
        raise Withheld(f"Denied: {verdict.reason}. {_fate(step)}")
    if slot.request and slot.request.question:
        await _await_decision(step, slot.request)
    if verdict.action == "run" and not slot.request:
        return verdict
    request = slot.request or await _request(step, verdict)
    if not slot.decision:
        await _await_decision(step, request)
    verdict = await _judge(step)  # the wait may have been long
    if not slot.decision:  # a new rule covers it, unless an extension has just changed its mind
        return verdict if verdict.action == "run" else await pass_gate(step)
    if not slot.decision.approved:
        fate = "Revise the plan." if _is_plan(step) else _fate(step)
        raise Withheld(f"Denied by the user. {fate} {slot.decision.reason}".rstrip())
    if verdict.target != request.target:
        change = "The path now leads to another file"
        if step.tool.origin:
            change = "The tool's name now stands for another server"
        raise Withheld(f"{change} than the one approved. {_fate(step)}")
    if verdict.action == "deny":
        raise Withheld(f"Denied: {verdict.reason}. {_fate(step)}")
    if step.agent.tree.journal.session.applying and not slot.started:
        from ..patterns.proposals import is_outdated

        if await is_outdated(step, request):
            raise Withheld(
                "What it would change has changed since it was proposed. It was not run."
            )
    return verdict


def _fate(step: Step) -> str:
    if step.slot.started and not step.slot.suspended:
        return f"It was not run again, but {_UNKNOWN_OUTCOME}."
    return "It was not run."


async def request_ahead(steps: list[Step]) -> None:
    """Before a pause, also put the later calls' requests, so that one visit answers them all."""
    foreseeable = True
    for step in (step for step in steps if not step.slot.result):
        # A call may depend on an earlier one. If it fails now, it is judged when its turn comes.
        with suppress(Exception):
            verdict = await _judge(step)
            if (
                verdict.action == "ask"
                and not step.slot.request
                and (foreseeable or not step.tool.writes)
            ):
                await _request(step, verdict)
        # After a command or a delegate, a diff that is made now may no longer hold.
        foreseeable = foreseeable and bool(step.tool.writes or step.tool.concurrent)


async def put_question(step: Step, question: Question, *, live: bool = False) -> Any:
    """A call that is started again finds the answers in the log, if it asks the same.

    One that may have had an effect asks `live`: it gets `Unanswered` where the run would pause.
    """
    slot, journal = step.slot, step.agent.tree.journal
    if not (step.tool.asks and slot.started):
        fix = "Ask before the tool has any effect, and declare that with @tool(asks=True)."
        raise ToolError(f"The tool '{step.tool.name}' may not ask a question here.", fix)
    if slot.request:
        raise ToolError("A call can put one question at a time.")
    asked = _identity(question)
    number, step.questions = step.questions.count(asked), (*step.questions, asked)

    def answers() -> list[entries.ApprovalDecided]:
        return [answer for earlier, answer in slot.answers if _identity(earlier) == asked]

    async def withdraw(request: entries.ApprovalRequested) -> None:
        gone = entries.ApprovalDecided(slot.call.id, request.seq, False, in_call=True)
        await journal.record(step.agent.thread, gone)
        await journal.sync()

    if number == len(answers()):
        request = entries.ApprovalRequested(
            slot.call.id, slot.started.tier, "it has a question", question=question, live=live
        )
        await journal.record(step.agent.thread, request)
        try:
            await _await_decision(step, request, in_call=True)
        except Paused:
            if not live:
                raise
            await withdraw(request)
            raise Unanswered("Nobody was there to answer.") from None
        except asyncio.CancelledError:
            if slot.request and not step.agent.tree.cancelled.is_set():  # the tool's own timeout
                await withdraw(request)
            raise
        await journal.sync()  # from here on the call may have its effect
    if not (answer := answers()[number]).approved:
        raise Declined("The user declined to answer.", answer.reason)
    return answer.answer


def _identity(question: Question) -> bytes:
    return encode((question.prompt, question.schema))


def _is_plan(step: Step) -> bool:
    return step.tool.name == PLAN_TOOL and step.agent.tree.spec.plan and not step.agent.thread.id


async def _consult(step: Step, method: Callable[..., T], *further: object) -> T:
    """Judging a shell line may ask git or walk a folder, which must not stall other runs."""
    work = partial(method, step.tool, step.arguments, *further)
    return await in_thread(work) if step.tool.runs else work()


async def _judge(step: Step) -> Verdict:
    threads = step.agent.tree.journal.session.threads

    def is_own_output(path: str) -> bool:
        return any(path in thread.saved_outputs for thread in tuple(threads.values()))

    verdict = await _consult(step, step.agent.gate.judge, is_own_output)
    if verdict.action != "deny" and step.agent.tree.hooks("before_call"):
        from ..extensions.guards import objection

        action, reason = await objection(step, verdict) or ("", "")
        step.doubted = action == "ask"
        # The hooks may have taken long, and a path may lead elsewhere by now.
        verdict = await _consult(step, step.agent.gate.judge, is_own_output)
        if action and verdict.action != "deny":
            both = action == verdict.action
            reason = f"{verdict.reason}; {reason}" if both else reason
            verdict = verdict._replace(action="ask" if step.doubted else "deny", reason=reason)
    started = step.slot.started
    if verdict.action == "deny":
        return verdict
    if started and step.slot.suspended:  # it has been let through, unless its risk has changed
        return verdict._replace(action="run") if verdict.tier == started.tier else verdict
    if started and started.tier != "read_only" and step.tool.tier != "read_only":
        return verdict._replace(action="ask", reason=_UNKNOWN_OUTCOME)
    if not started and _is_plan(step):
        return verdict._replace(action="ask", reason="it has a plan")
    if step.uncovered:
        reason = f"its changes could not be undone ({step.uncovered})"
        return verdict._replace(action="ask", reason=reason)
    return verdict


async def _request(step: Step, verdict: Verdict) -> entries.ApprovalRequested:
    tree, slot = step.agent.tree, step.slot
    request = entries.ApprovalRequested(slot.call.id, verdict.tier, verdict.reason, verdict.target)
    # An error, or that nothing would change, tells of the file: not for one that is off limits.
    may_tell = verdict.tier == step.tool.tier
    try:
        preview = await step.tool.preview(step.arguments, context_for(step))
    except ToolError:
        if may_tell and not slot.started:
            raise
        preview = None
    if preview:
        if preview.changes_nothing and may_tell:
            raise Settled(_NEEDLESS)
        request.seen = preview.seen
        if not (verdict.target and tree.workspace.is_secret(verdict.target)):
            request.diff = tree.scrub(preview.diff) or None
    if tree.spec.policy.mode == "propose" and not (slot.started or _is_plan(step)):
        await _propose(step, request)
    if not (slot.started or step.uncovered or step.doubted or _is_plan(step)):
        request.rules = await _consult(step, step.agent.gate.standing_rules, verdict)
    await tree.journal.record(step.agent.thread, request)
    return request


async def _propose(step: Step, request: entries.ApprovalRequested) -> NoReturn:
    """The same call twice in a run is one proposal, so that a host doesn't carry it out twice."""
    from ..patterns.proposals import files_now

    tree, call = step.agent.tree, step.slot.call
    session = tree.journal.session
    request.seen = request.seen or await files_now(step, request)
    async with tree.deciding:
        made = (o.proposal for o in session.proposals.values() if o.run_id == session.run_id)
        if not any(p.tool == call.name and p.arguments == call.arguments for p in made):
            facts = (request.tier, request.reason, request.target, request.diff, request.seen)
            await tree.journal.record(step.agent.thread, entries.Proposed(call.id, *facts))
    raise Settled(_PROPOSED)


async def _await_decision(
    step: Step, request: entries.ApprovalRequested, *, in_call: bool = False
) -> None:
    """Raises `Paused` unless a human decides now, or has added a rule that covers the call."""
    tree, thread = step.agent.tree, step.agent.thread
    session = tree.journal.session
    async with tree.asking:
        if session.allowed and request.rules and (await _judge(step)).action == "run":
            return
        try:
            approval = session.approval(thread, step.slot, request)
            decision = await tree.approver(approval) if tree.approver else None
            entry = None if decision is None else decided(request, decision)
        except Exception as error:  # it has given no answer, so the request stays open
            step.agent.tell(f"The approver (async, and giving a Decision) failed: {explain(error)}")
            entry = None
        if entry is None:
            raise Paused
        entry.in_call = in_call
        await tree.journal.record(thread, entry)

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from ergo_agent.history import (
    latest_session,
    open_approvals,
    open_proposals,
    recorded_spec,
)
from ergo_agent.views.forms import answer_from_words
from ergo_agent.views.literal import as_text
from ergo_agent.views.requests import proposal_rows, request_rows
from ergo_runtime.budget import Budget
from ergo_runtime.engine.tree import Approver
from ergo_runtime.errors import InputError
from ergo_runtime.events import Approval, Decision
from ergo_runtime.run import Run
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.session import Session

from ..following import follow, reserved_stdout
from ..launching import READING_SESSIONS, named_session, relaunch, saved_sessions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from . import options, values

IdArgument = Annotated[
    str,
    typer.Argument(metavar="ID", help="From `ergo approvals`.", autocompletion=values.approvals),
]


def approvals_command(as_json: JsonOption = False) -> None:
    """List the tool calls, plans and questions that wait for you.

    Example: `ergo approvals --json`
    """
    with working(READING_SESSIONS):
        approvals, faults = asyncio.run(open_approvals(saved_sessions()))
    for fault in faults:
        note(f"warning: {fault}")
    if as_json:
        return say_json(approvals)
    for approval in approvals:
        say(as_text(request_rows(approval, f"{approval.id}  "), 1) + "\n")
    if not approvals:
        note("Nothing is waiting.")
    return None


def approve_command(
    approval_id: IdArgument,
    always: Annotated[
        bool, typer.Option("--always", help="Also allow its rule for the rest of the run.")
    ] = False,
    trust: options.TrustOption = False,
    as_json: options.EventsOption = False,
) -> None:
    """Let a waiting call run, once, and go on with its run.

    Example: `ergo approve ID --always`
    """
    approval = _waiting(approval_id)
    if approval.question:
        raise InputError(f"{approval_id} is a question.", f"Use `ergo answer {approval_id} ...`.")
    _go_on(approval.session_id, {approval.id: Decision(True, always=always)}, trust, as_json)


def deny_command(
    approval_id: IdArgument,
    reason: Annotated[str, typer.Option(help="What to tell the model.", metavar="TEXT")] = "",
    trust: options.TrustOption = False,
    as_json: options.EventsOption = False,
) -> None:
    """Refuse a waiting call, or decline a question, and go on with its run.

    Example: `ergo deny ID --reason "Use the staging database."`
    """
    approval = _waiting(approval_id)
    session, decisions = approval.session_id, {approval.id: Decision(False, reason)}
    cwd = asyncio.run(recorded_spec(saved_sessions(), session)).cwd
    if os.path.isdir(cwd):
        return _go_on(session, decisions, trust, as_json)

    async def close() -> str:
        run = Runtime(store=saved_sessions()).resume(session, decisions)
        run.cancel()
        return (await run).status

    return note(f"The run is {asyncio.run(close())}, since {cwd} is not there.")


def answer_command(
    approval_id: IdArgument,
    answers: Annotated[
        list[str],
        typer.Argument(metavar="ANSWER...", help="NAME=VALUE for each question, or one VALUE."),
    ],
    trust: options.TrustOption = False,
    as_json: options.EventsOption = False,
) -> None:
    """Answer a waiting question, and go on with its run.

    Example: `ergo answer ID database=sqlite "name=Order service"`
    """
    approval = _waiting(approval_id)
    if not approval.question:
        raise InputError(f"{approval_id} is not a question.", "Use `ergo approve` or `ergo deny`.")
    decision = Decision(True, answer=answer_from_words(approval.question, answers))
    _go_on(approval.session_id, {approval.id: decision}, trust, as_json)


def proposals_command(
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="First discard this one. Repeatable.",
            autocompletion=values.proposals,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the calls that runs in the permission mode `propose` have left for you to apply.

    Example: `ergo proposals --drop ID`
    """
    for proposal_id in drop or ():
        _session_of(proposal_id)
        asyncio.run(Runtime(store=saved_sessions()).drop(proposal_id))
        note(f"Dropped {proposal_id}.")
    with working(READING_SESSIONS):
        proposals, faults = asyncio.run(open_proposals(saved_sessions()))
    for fault in faults:
        note(f"warning: {fault}")
    if as_json:
        return say_json(proposals)
    for proposal in proposals:
        say(as_text(proposal_rows(proposal), 1) + "\n")
    if not proposals:
        note("There are no proposals.")
    return None


def apply_command(
    proposal_id: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="From `ergo proposals`.", autocompletion=values.proposals
        ),
    ],
    trust: options.TrustOption = False,
    as_json: options.EventsOption = False,
) -> None:
    """Carry out a proposed call, once. No model is asked.

    Example: `ergo apply ID`
    """
    session = _session_of(proposal_id)
    _follow(session, lambda runtime, _: runtime.apply(proposal_id), trust, as_json, resumed=False)


def resume_command(
    session: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION]",
            help="By default, this folder's latest.",
            autocompletion=values.sessions,
        ),
    ] = None,
    max_turns: options.TurnsOption = None,
    max_tokens: options.TokensOption = None,
    max_cost: options.CostOption = None,
    max_seconds: options.SecondsOption = None,
    trust: options.TrustOption = False,
    as_json: options.EventsOption = False,
) -> None:
    """Go on with a run that stopped or crashed, from where each agent had got to.

    A new budget is for the whole run: what it has used so far still counts.

    Example: `ergo resume --max-turns 200`
    """
    budget = Budget(turns=max_turns, tokens=max_tokens, cost=max_cost, seconds=max_seconds)
    found = _latest() if session is None else named_session(session)
    _go_on(found, {}, trust, as_json, budget)


def _session_of(proposal_id: str) -> str:
    session = proposal_id.rpartition("-")[0]
    if session not in saved_sessions().files():
        raise InputError(f"There is no open proposal '{proposal_id}'.", "See `ergo proposals`.")
    return session


def _latest() -> str:
    try:
        return latest_session(saved_sessions(), Path())
    except InputError as error:
        fix = "Name one from `ergo sessions list`, or begin with `ergo run`."
        raise InputError(error.cause, fix, path=error.path) from None


def _waiting(approval_id: str) -> Approval:
    try:
        log = asyncio.run(saved_sessions().read(approval_id.rpartition("-")[0]))
        approvals = Session(log).approvals
    except InputError as error:
        if error.path:  # the log is there, but can't be read
            raise
        approvals = []
    if approval := next((found for found in approvals if found.id == approval_id), None):
        return approval
    fix = "It may have been answered already. See `ergo approvals`."
    raise InputError(f"There is no open approval '{approval_id}'.", fix)


def _go_on(
    session: str,
    decisions: dict[str, Decision],
    trust: bool,
    as_json: bool,
    budget: Budget | None = None,
) -> None:
    def begin(runtime: Runtime, approver: Approver | None) -> Run:
        return runtime.resume(session, decisions, budget=budget, approver=approver)

    _follow(session, begin, trust, as_json, resumed=True)


def _follow(
    session: str,
    begin: Callable[[Runtime, Approver | None], Run],
    trust: bool,
    as_json: bool,
    *,
    resumed: bool,
) -> None:
    async def main(stdout: BinaryIO) -> int:
        spec = await recorded_spec(saved_sessions(), session)
        try:
            runtime = await relaunch(session, trust=trust)
        except InputError:
            if os.path.isdir(spec.cwd):
                raise
            fix = "Move it back to go on. `ergo deny` ends a run that waits."
            raise InputError("The run's working folder is not there.", fix, path=spec.cwd) from None
        return await follow(
            runtime,
            lambda approver: begin(runtime, approver),
            stdout,
            typed=resumed and spec.output_schema is not None,
            as_json=as_json,
            approve_flags=" --trust" if trust else "",
        )

    with reserved_stdout() as stdout:
        raise typer.Exit(asyncio.run(main(stdout)))

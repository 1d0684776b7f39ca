"""`ergo approvals`, `approve`, `deny` and `answer`"""

import asyncio
import os
from typing import Annotated

import typer

from ergo_agent.history import open_approvals, recorded_spec
from ergo_agent.views.forms import answer_from_words
from ergo_agent.views.literal import as_text
from ergo_agent.views.requests import request_rows
from ergo_runtime.errors import InputError
from ergo_runtime.events import Approval, Decision
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.session import Session

from ..launching import READING_SESSIONS, saved_sessions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from . import options, values
from .resume import go_on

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
    go_on(approval.session_id, {approval.id: Decision(True, always=always)}, trust, as_json)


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
        return go_on(session, decisions, trust, as_json)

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
    go_on(approval.session_id, {approval.id: decision}, trust, as_json)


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

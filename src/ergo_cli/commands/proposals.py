"""`ergo proposals` and `ergo apply`"""

import asyncio
from typing import Annotated

import typer

from ergo_agent.history import open_proposals
from ergo_agent.views.literal import as_text
from ergo_agent.views.requests import proposal_rows
from ergo_runtime.errors import InputError
from ergo_runtime.runtime import Runtime

from ..launching import READING_SESSIONS, saved_sessions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from . import options, values
from .resume import follow_recorded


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
    follow_recorded(
        session, lambda runtime, _: runtime.apply(proposal_id), trust, as_json, resumed=False
    )


def _session_of(proposal_id: str) -> str:
    session = proposal_id.rpartition("-")[0]
    if session not in saved_sessions().files():
        raise InputError(f"There is no open proposal '{proposal_id}'.", "See `ergo proposals`.")
    return session

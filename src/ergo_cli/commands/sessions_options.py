"""How the `ergo sessions` commands are told which session is meant."""

from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.history import latest_session
from ergo_runtime.errors import InputError
from ergo_runtime.sessions.store import Log

from ..launching import named_session, saved_sessions
from ..output import note
from . import values

_HELP = "An id, the start of one, or a name."
NeededSession = Annotated[
    str, typer.Argument(metavar="SESSION", help=_HELP, autocompletion=values.sessions)
]
SessionArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="[SESSION]",
        help=f"{_HELP} By default, this folder's latest.",
        autocompletion=values.sessions,
    ),
]
AtOption = Annotated[
    int | None, typer.Option(metavar="ENTRY", help="A number from `show` or `branches`.")
]
NameOption = Annotated[str, typer.Option("--name", metavar="NAME", help="A name for the copy.")]


def session_id(session: str | None) -> str:
    if session is not None:
        return named_session(session)
    try:
        return latest_session(saved_sessions(), Path())
    except InputError as none:
        fix = "Name one from `ergo sessions list --all`, or begin with `ergo run`."
        raise InputError(none.cause, fix, path=none.path) from None


def open_log(session: str | None) -> Log:
    log = saved_sessions().read_sync(session_id(session))
    for warning in log.warnings:
        note(f"warning: {warning}")
    return log

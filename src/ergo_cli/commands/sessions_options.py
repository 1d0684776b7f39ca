"""How the `ergo sessions` commands are told which session is meant."""

from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.history import find_session, latest_session
from ergo_runtime.errors import InputError
from ergo_runtime.sessions.store import Log

from ..launching import saved_sessions
from ..output import note

_HELP = "An id, the start of one, or a name."
NeededSession = Annotated[str, typer.Argument(metavar="SESSION", help=_HELP)]
SessionArgument = Annotated[
    str | None,
    typer.Argument(metavar="[SESSION]", help=f"{_HELP} By default, this folder's latest."),
]
AtOption = Annotated[
    int | None, typer.Option(metavar="ENTRY", help="A number from `show` or `branches`.")
]
NameOption = Annotated[str, typer.Option(help="A name for the copy.")]


def session_id(session: str | None) -> str:
    if session is not None:
        return find_session(saved_sessions(), session)
    try:
        return latest_session(saved_sessions(), Path())
    except InputError as none:
        fix = "Name one from `ergo sessions list --all`."
        raise InputError(none.cause, fix, path=none.path) from None


def open_log(session: str | None) -> Log:
    log = saved_sessions().read_sync(session_id(session))
    for warning in log.warnings:
        note(f"warning: {warning}")
    return log

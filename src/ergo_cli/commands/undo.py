import asyncio
import os
from typing import Annotated

import typer

from ergo_agent.history import find_session
from ergo_agent.home import Home
from ergo_agent.views.undoing import report_lines
from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.checkpoints.spans import Scope, standing_calls
from ergo_runtime.checkpoints.undo import UndoReport, sessions_with_changes, undo
from ergo_runtime.sessions.file_store import FileStore

from ..output import JsonOption, say, say_json
from ..progress import working
from . import values


def undo_command(
    turn: Annotated[
        bool, typer.Option("--turn", help="Only the latest turn that changed something.")
    ] = False,
    session: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="By default, this folder's latest with changes left.",
            autocompletion=values.sessions,
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Put back the files that the latest run changed. Repeat it to go further back.

    Example: `ergo undo --turn --dry-run`
    """
    with working("Undoing"):
        report = asyncio.run(_undo(Home(os.environ), session, "turn" if turn else "run", dry_run))
    if as_json:
        say_json(report)
    else:
        say("\n".join(report_lines(report)))
    if report.left:
        raise typer.Exit(1)


async def _undo(home: Home, session: str | None, scope: Scope, dry_run: bool) -> UndoReport:
    store, checkpoints = FileStore(home.sessions), Checkpoints(home.checkpoints)
    if session is not None:
        return await undo(
            store, checkpoints, find_session(store, session), scope=scope, dry_run=dry_run
        )
    folder = os.path.realpath(".")
    report = UndoReport(session_id=None, scope=scope, dry_run=dry_run)
    async for candidate in sessions_with_changes(store, checkpoints, folder):
        report = await undo(store, checkpoints, candidate, scope=scope, dry_run=dry_run)
        if report.workspace:
            break
    # The user may have the latest session in mind, whose changes no checkpoint covers.
    latest = next((header.id for header, _ in store.recent(folder)), None)
    if latest and latest != report.session_id:
        calls = standing_calls((await store.read(latest)).entries)
        report.uncovered += tuple(call.command for call in calls if call.command is not None)
    return report

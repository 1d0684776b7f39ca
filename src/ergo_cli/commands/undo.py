import asyncio
import os
from typing import Annotated

import typer

from ergo_agent.history import find_session
from ergo_agent.home import Home
from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.checkpoints.restoring import Reason
from ergo_runtime.checkpoints.spans import Scope, standing_calls
from ergo_runtime.checkpoints.undo import UndoReport, sessions_with_changes, undo
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.text import excerpt
from ergo_runtime.tools.listing import one_line

from ..output import JsonOption, say, say_json

_LISTED = 40
_REASONS: dict[Reason, str] = {
    "edited": "it has also been changed by someone else",
    "cut_off": "a call was cut off, so this may be its change or yours",
    "not_empty": "it holds files that stay",
    "no_folder": "its folder is gone, or is now a link or a file",
    "no_copy": "no copy is kept of a secret or special file",
    "git": "undo never touches .git",
}


def undo_command(
    turn: Annotated[
        bool, typer.Option("--turn", help="Only the latest turn that changed something.")
    ] = False,
    session: Annotated[
        str | None,
        typer.Option(metavar="ID", help="By default, this folder's latest with changes left."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Put back the files that the latest run changed. Repeat it to go further back."""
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


def report_lines(report: UndoReport) -> list[str]:
    """For a terminal. Long lists are cut, except that of the files that were left alone."""
    verbs = ("would restore", "would remove", "would leave")
    restored, removed, left = verbs if report.dry_run else ("restored", "removed", "left")
    lines = [*_listed(restored, report.restored), *_listed(removed, report.removed)]
    lines += [f"{left} {one_line(path.path)}: {_REASONS[path.reason]}" for path in report.left]
    if report.workspace is None:
        place = f"session {report.session_id}" if report.session_id else "this folder"
        lines.append(f"Nothing to undo in {place}.")
    else:
        verb = "Would undo" if report.dry_run else "Undid"
        but = f", but for {len(report.left):,} left alone" if report.left else ""
        lines.append(f"{verb} a {report.scope} of session {report.session_id}{but}.")
    if report.kept:
        lines.append(f"Copies of what was replaced or not put back: {one_line(report.kept)}")
    if report.uncovered:
        lines.append("These ran outside the sandbox or had no checkpoint, so their changes stay:")
        lines += _listed(" ", tuple(excerpt(command, 200) for command in report.uncovered))
    return lines


def _listed(verb: str, names: tuple[str, ...]) -> list[str]:
    lines = [f"{verb} {one_line(name)}" for name in names[:_LISTED]]
    if len(names) > _LISTED:
        lines.append(f"{verb} {len(names) - _LISTED:,} more (--json lists them)")
    return lines

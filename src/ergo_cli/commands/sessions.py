"""`ergo sessions`: the group, and the commands that only read."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.branches import branches
from ergo_agent.exporting.transcript import transcript
from ergo_agent.session_index import summaries, summary_of
from ergo_runtime.sessions.manage import check_entry

from ..launching import READING_SESSIONS, saved_sessions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from ..views import session_text
from . import sessions_changing as changing
from . import sessions_files as files
from .options import hands_over
from .sessions_options import AtOption, SessionArgument, open_log

sessions_command = typer.Typer()
_LISTED = 20


@sessions_command.callback(invoke_without_command=True)
def _group(context: typer.Context, as_json: JsonOption = False) -> None:
    """List, read, fork, export and steer saved sessions.

    SESSION is an id, the start of one, or a name.

    Example: `ergo sessions show 6a2d`
    """
    if not hands_over(context, as_json):
        _list(as_json=as_json)


@sessions_command.command("list")
def _list(
    everywhere: Annotated[bool, typer.Option("--all", help="Those of every folder.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            metavar="N",
            min=0,
            help=f"0 for no limit. By default {_LISTED}; none with --json.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List this folder's sessions, the latest first.

    Example: `ergo sessions list --all -n 50`
    """
    with working(READING_SESSIONS):
        every, faults = summaries(saved_sessions())
    for fault in faults:
        note(f"warning: {fault}")
    here = os.path.realpath(Path())
    found = every if everywhere else [summary for summary in every if summary.cwd == here]
    shown = found[: _LISTED if limit is None and not as_json else limit or None]
    if as_json:
        return say_json(shown)
    if shown:
        say(session_text.table(shown, with_folders=everywhere))
    if more := len(found) - len(shown):
        note(f"{more:,} more: --limit 0 lists them.")
    elif not found:
        others = f" Other folders have {len(every):,}: --all lists them." if every else ""
        note(f"No session was started {'anywhere' if everywhere else 'in this folder'}.{others}")
    return None


@sessions_command.command("show")
def _show(
    session: SessionArgument = None,
    at: AtOption = None,
    full: Annotated[bool, typer.Option("--full", help="Cut no text short.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print a conversation, with the entry numbers that `fork` and `switch` take.

    Example: `ergo sessions show 6a2d --full`
    """
    log = open_log(session)
    summary, items = summary_of(log), transcript(log, check_entry(log, at))
    if as_json:
        say_json({"session": summary, "items": items})
    else:
        say(session_text.conversation(summary, items, full=full))


def _branches(session: SessionArgument = None, as_json: JsonOption = False) -> None:
    """List a session's branches, each with the last entry that `switch` and `show --at` take.

    Example: `ergo sessions branches 6a2d`
    """
    log = open_log(session)
    summary_of(log)  # raises for a damaged log
    found = branches(log.entries)
    if as_json:
        say_json(found)
    else:
        say(session_text.tree(found))


sessions_command.command("branches")(_branches)
sessions_command.command("tree", hidden=True)(_branches)
for _name in ("name", "fork", "switch", "snapshot", "compact", "send", "delete"):
    sessions_command.command(_name)(getattr(changing, f"{_name}_command"))
sessions_command.command("export")(files.export_command)
sessions_command.command("import")(files.import_command)

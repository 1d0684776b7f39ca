"""`ergo sessions export` and `import`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.exporting.heading import facts, title
from ergo_agent.exporting.transcript import transcript
from ergo_agent.session_index import summary_of
from ergo_runtime.errors import InputError
from ergo_runtime.sessions.manage import check_entry
from ergo_runtime.sessions.store import Log

from ..launching import saved_sessions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from . import values
from .sessions_options import AtOption, SessionArgument, open_log

_FORMATS = {"markdown": "markdown", "md": "markdown", "html": "html", "htm": "html"}
_FORMATS |= {"ergo": "ergo", "jsonl": "ergo", "pi": "pi"}


def export_command(
    session: SessionArgument = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-output", "-o", help="A new file. By default, stdout.", metavar="FILE"
        ),
    ] = None,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="markdown, html, ergo or pi. By default, from the file's ending, or markdown.",
            autocompletion=values.one_of(*_FORMATS.values()),
        ),
    ] = None,
    at: AtOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a session as Markdown, one HTML page, Ergo's own log, or a session of Pi's.

    Example: `ergo sessions export -o review.html`
    """
    from ..staging import staged

    asked = form or (output and output.suffix[1:]) or "markdown"
    if not (form := _FORMATS.get(asked.lower())):
        raise InputError(
            f"There is no format '{asked}'.", "Give --format markdown, html, ergo or pi."
        )
    if at is not None and form in ("ergo", "pi"):
        raise InputError("That format holds every branch.", "Leave out --at, or export a fork.")
    if as_json and not output:
        raise InputError("With --json, stdout is for the report.", "Name a file with --output.")
    log = open_log(session)
    lines = _rendered(log, form, at)
    if output is None:
        sys.stdout.buffer.writelines(lines)
        sys.stdout.buffer.flush()
        return None
    with staged(output) as draft, draft.open("wb") as file:
        draft.chmod(0o600)  # as private as the log
        file.writelines(lines)
    if as_json:
        return say_json({"id": log.header.id, "format": form, "path": output.absolute()})
    return say(f"Wrote {output}.")


def _rendered(log: Log, form: str, at: int | None) -> Iterable[bytes]:
    summary = summary_of(log)  # raises for a damaged log
    if form in ("ergo", "pi"):
        from ergo_agent.exporting.pi_export import pi_lines

        lines = saved_sessions().lines(log.header.id)
        return lines if form == "ergo" else pi_lines(log, lines)
    from ergo_agent.exporting.markdown import markdown
    from ergo_agent.exporting.page import page

    items, render = transcript(log, check_entry(log, at)), page if form == "html" else markdown
    return [render(title(summary), facts(summary), items).encode()]


def import_command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A session of Pi's or Ergo's.")],
    cwd: Annotated[Path, typer.Option(help="The folder to go on in.", metavar="DIR")] = Path(),
    as_json: JsonOption = False,
) -> None:
    """Take in a session file as a new session, and print its id.

    Only the conversation counts: no approval, model, server, policy or folder is taken from it.

    Example: `ergo sessions import session.jsonl`
    """
    from ergo_agent.exporting.importing import import_session

    with working(f"Importing {file}"):
        done = import_session(saved_sessions(), file, cwd)
    for warning in done.warnings:
        note(f"warning: {warning}")
    if as_json:
        return say_json(done._asdict())
    say(done.id)
    return note(f"Imported. To go on in it: ergo run --session {done.id} PROMPT")

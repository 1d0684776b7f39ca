"""`ergo sync`"""

from dataclasses import replace
from typing import Annotated

import typer

from ergo_runtime.errors import InputError, did_you_mean

from ..output import JsonOption, note, say, say_json
from ..progress import working
from ..syncing.report import remark_lines, remarks_json
from ..syncing.sync import Outcome, sync
from ..syncing.target import Target
from ..syncing.targets import TARGETS
from . import values
from .options import RootOption

_NAMES = ", ".join(TARGETS)


def sync_command(
    target: Annotated[
        list[str],
        typer.Option(
            "--target",
            metavar="NAME[,NAME]",
            help=f"Any of {_NAMES}.",
            autocompletion=values.several_of(*TARGETS),
        ),
    ],
    root: RootOption = None,
    agent: Annotated[
        str | None,
        typer.Option(
            "-a",
            "--agent",
            metavar="NAME",
            help="Only this agent and those it calls.",
            autocompletion=values.agents,
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit 1 if a sync would.")
    ] = False,
    allow_widening: Annotated[
        bool,
        typer.Option(
            "--allow-widening",
            help="For Codex and Cursor: also write agents that gain the session's tools.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write agents, skills and templates for other harnesses, with their tool limits.

    Example: `ergo sync --target claude,copilot`
    """
    targets = [replace(each, may_widen=allow_widening) for each in _targets(target)]
    with working("Syncing"):
        outcome = sync(targets, root, agent, check=check)
    folder = outcome.folder
    errors = list(dict.fromkeys(map(str, (*outcome.faults, *folder.conflicts))))
    lines = [f"warning: {text}" for text in (*outcome.warnings, *remark_lines(outcome.remarks))]
    lines += (f"warning: {name} is kept until every source loads." for name in folder.kept)
    if lines or errors:
        note("\n".join([*lines, *(f"error: {error}" for error in errors)]))
    drift = bool(folder.writes or folder.removals)
    if as_json:
        report = {
            "targets": [each.name for each in targets],
            "check": check,
            "written": sorted(folder.writes),
            "removed": sorted(folder.removals),
            "unchanged": sorted(folder.unchanged),
            "kept": sorted(folder.kept),
            "notes": remarks_json(outcome.remarks),
        }
        say_json({**report, "warnings": outcome.warnings, "errors": errors})
    else:
        say("\n".join(_summary(outcome, check)))
    if errors or (check and drift):
        raise typer.Exit(1)


def _targets(options: list[str]) -> list[Target]:
    names = ",".join(options).lower().replace(",", " ").split() or [""]
    for name in names:
        if name not in TARGETS:
            fix = f"{did_you_mean(name, TARGETS)}The targets are: {_NAMES}."
            raise InputError(f"'{name}' is not a target.", fix)
    return [TARGETS[name] for name in dict.fromkeys(names)]


def _summary(outcome: Outcome, check: bool) -> list[str]:
    folder = outcome.folder
    write, remove = ("to write", "to remove") if check else ("written", "removed")
    counts = {write: folder.writes, remove: folder.removals, "up to date": folder.unchanged}
    total = ", ".join(f"{len(names):,} {label}" for label, names in counts.items())
    advice = " Run it without --check." if check and (folder.writes or folder.removals) else ""
    return [
        *(f"{write}: {name}" for name in sorted(folder.writes)),
        *(f"{remove}: {name}" for name in sorted(folder.removals)),
        f"Files: {total}.{advice}",
    ]

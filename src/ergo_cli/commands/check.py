"""`ergo check`"""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.resources.layout import matches
from ergo_runtime.tools.listing import counted

from ..checking import report
from ..checking.finding import CODES, Finding
from ..checking.survey import survey
from ..output import JsonOption, note, say, say_json
from ..progress import working
from . import values

_FORMATS = ("text", "json", "github", "sarif")


def check_command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Folders, files or installed packages. By default this project.",
        ),
    ] = None,
    format: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="text, json, github or sarif.",
            autocompletion=values.one_of(*_FORMATS),
        ),
    ] = "text",
    as_json: JsonOption = False,
    notes: Annotated[
        bool, typer.Option("--notes", help="Also show what only another harness understands.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for warnings too.")] = False,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore",
            metavar="CODE[:GLOB]",
            help="Leave a code out, for some files.",
            autocompletion=values.several_of(*CODES),
        ),
    ] = None,
    if_any: Annotated[
        bool, typer.Option("--if-any", help="Pass over paths with nothing to check, for a hook.")
    ] = False,
) -> None:
    """Find faults in agents, skills, templates, graphs and packages, without running them.

    Example: `ergo check . --strict --format github`
    """
    format = "json" if as_json and format == "text" else format.lower()
    if format not in _FORMATS or (as_json and format != "json"):
        cause = "--json is --format json." if format in _FORMATS else f"'{format}' is no format."
        raise InputError(cause, f"Give one of {', '.join(_FORMATS)}.")
    ignored = _ignored(ignore or [])
    gc.disable()  # nearly all that is read is kept, so a collection would find nothing
    with working("Checking"):
        result = survey(paths or [])
    for path in [] if if_any else result.passed_over:
        cause = "There is no agent, skill, template or graph to check here."
        if path.is_dir() or not result.files:
            raise InputError(cause, _advice(bool(paths)), path=path.absolute())
        note(f"warning: {path}: {cause}")
    here = Path.cwd()
    findings = [
        finding
        for finding in (each.relative_to(here) for each in result.findings)
        if not any(finding.code == code and matches(finding.path, glob) for code, glob in ignored)
    ]
    counts = {
        f"{severity}s": sum(finding.severity == severity for finding in findings)
        for severity in ("error", "warning", "note")
    }
    shown = [finding for finding in findings if notes or finding.severity != "note"]
    _print(format, shown, len(result.files), counts, notes)
    if counts["errors"] or (strict and counts["warnings"]):
        raise typer.Exit(1)


def _ignored(options: list[str]) -> list[tuple[str, str]]:
    rules = [rule.strip().partition(":") for option in options for rule in option.split(",")]
    for code, _, _ in rules:
        if code.lower() not in CODES:
            fix = f"{did_you_mean(code, CODES)}The codes are: {', '.join(CODES)}."
            raise InputError(f"'{code}' is not the code of a finding.", fix)
    return [(code.lower(), glob or "*") for code, _, glob in rules]


def _advice(named: bool) -> str:
    if named:
        return "An agent is a .md file with frontmatter. What `ergo sync` wrote is left out."
    return "Name a path: `ergo check .` searches every subfolder."


def _print(
    format: str, findings: Sequence[Finding], files: int, counts: dict[str, int], notes: bool
) -> None:
    if format == "json":
        return say_json(report.as_json(findings, files, counts))
    if format == "sarif":
        return say_json(report.as_sarif(findings))
    totals = [counted(count, kind[:-1]) for kind, count in counts.items() if count]
    hint = " (--notes shows them)" if counts["notes"] and not notes else ""
    summary = f"Checked {counted(files, 'file')}: {', '.join(totals) or 'no faults'}{hint}."
    return say("\n".join([*map(str if format == "text" else report.annotation, findings), summary]))

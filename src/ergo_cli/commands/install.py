"""`ergo install`, `ergo update` and `ergo remove`"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import typer

from ergo_agent.lock import is_package_name
from ergo_runtime.errors import ErgoError, InputError, did_you_mean
from ergo_runtime.permissions.rules import split_rules

from ..installing.plan import Request, apply, is_from, pinned_files, plan, renewal
from ..installing.preview import Preview, preview
from ..installing.scope import Scope, choose_scopes
from ..installing.spec import parse_source
from ..installing.store import Installed, store
from ..output import JsonOption, note, say
from ..progress import working
from . import values
from .install_report import report

ProjectOption = Annotated[
    bool, typer.Option("--project", help="This folder's packages, in .pi/ergo.lock.json.")
]
UserOption = Annotated[bool, typer.Option("--user", help="Your own packages, even in a project.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show it all, and change nothing.")]
WideningOption = Annotated[
    bool, typer.Option("--allow-widening", help="Accept a version whose agents can do more.")
]

_SOURCE = "A folder, an archive, git:URL[@ref], github:owner/repo[@ref] or npm:name[@range]."


@dataclass(frozen=True, slots=True)
class _Flags:
    yes: bool
    dry_run: bool
    allow_widening: bool
    as_json: bool


def install_command(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]", help=_SOURCE)] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option("--agent", "-agent", "-a", metavar="NAME", help="Only it and what it uses."),
    ] = None,
    path: Annotated[str | None, typer.Option(metavar="DIR", help="Only this subfolder.")] = None,
    name: Annotated[
        str | None, typer.Option("--name", help="What to call the package.", metavar="NAME")
    ] = None,
    project: ProjectOption = False,
    user: UserOption = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    allow_widening: WideningOption = False,
    as_json: JsonOption = False,
) -> None:
    """Install agents, skills and templates. With no source, restore what the lock file pins.

    Example: `ergo install github:OWNER/REPO --agent reviewer`
    """
    scopes = choose_scopes(project=project, user=user)
    flags = _Flags(yes, dry_run, allow_widening, as_json)
    if source is None:
        if agents or path or name:
            raise InputError("--agent, --path and --name need a source.", _SOURCE)
        _restore(scopes[0], flags)
        return
    if name is not None and not is_package_name(name):
        fix = "Use letters, digits, '.', '_', '-' and '/'."
        raise InputError(f"'{name}' can't be a package's name.", fix)
    only = tuple(each for text in agents or () for each in split_rules(text))
    if agents and not only:
        raise InputError("--agent names no agent.", "Name one, or leave it out to take them all.")
    path = os.path.normpath(path or ".")
    request = Request(parse_source(source), None if path == "." else path, only, name)
    _change(scopes[-1], [request], flags)


def update_command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="By default, every package.", metavar="[NAME]...", autocompletion=values.packages
        ),
    ] = None,
    project: ProjectOption = False,
    user: UserOption = False,
    yes: YesOption = False,
    dry_run: DryRunOption = False,
    allow_widening: WideningOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fetch installed packages again, and show what changes before taking it.

    Example: `ergo update reviewer --dry-run`
    """
    scopes = choose_scopes(project=project, user=user)
    scope, packages = _find(scopes, names) if names else (scopes[0], _all(scopes[0]))
    requests = [renewal(scope, package) for package in packages]
    _change(scope, requests, _Flags(yes, dry_run, allow_widening, as_json))


def remove_command(
    names: Annotated[
        list[str],
        typer.Argument(
            help="Packages, by name or source.", metavar="NAME...", autocompletion=values.packages
        ),
    ],
    project: ProjectOption = False,
    user: UserOption = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove installed packages.

    Example: `ergo remove reviewer`
    """
    scope, packages = _find(choose_scopes(project=project, user=user), names)
    with scope.locked():
        scope.record(dict.fromkeys(package.name for package in packages))
    report(scope, [(package, "removed", None) for package in packages], as_json)


def _change(scope: Scope, requests: Sequence[Request], flags: _Flags) -> None:
    while True:  # again only if another command changed one of these packages meanwhile
        with working("Fetching and reading packages"):
            changes = [plan(scope, request) for request in requests]
            previews = {change.name: preview(scope, change) for change in changes if change.is_news}
        asks = not (flags.yes or flags.dry_run) and sys.stdin.isatty()
        if not flags.as_json or asks:
            for each in previews.values():
                text = "\n".join([*each.lines(whole=flags.dry_run), ""])
                (note if flags.as_json or (asks and not sys.stdout.isatty()) else say)(text)
        refusal = None if flags.dry_run else _refusal(list(previews.values()), flags)
        with working("Installing"):
            if refusal or flags.dry_run or apply(scope, changes):
                break
    done = "refused" if refusal else "planned" if flags.dry_run else None
    outcomes = [
        (
            scope.place(change.name, change.pin),
            (done or ("updated" if change.old else "installed")) if change.is_news else "unchanged",
            previews.get(change.name),
        )
        for change in changes
    ]
    if flags.as_json or not refusal:
        report(scope, outcomes, flags.as_json)
    if refusal:
        raise refusal


def _refusal(previews: Sequence[Preview], flags: _Flags) -> ErgoError | None:
    """None once the user has agreed."""
    wider = ", ".join(p.change.name for p in previews if p.widens and not flags.allow_widening)
    if not previews or (flags.yes and not wider):
        return None
    if wider and (flags.yes or not sys.stdin.isatty()):
        return InputError(
            f"This widens what the agents of {wider} can do, so nothing was changed.",
            "To accept it, give both --yes and --allow-widening, or neither at a terminal.",
        )
    if not sys.stdin.isatty():
        return InputError("There is no terminal to ask at, so nothing was changed.", "Add --yes.")
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is not an answer
    question = f"The agents of {wider} will be able to do MORE. Accept?" if wider else "Install?"
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
    return None if agreed else ErgoError("Nothing was changed.")


def _restore(scope: Scope, flags: _Flags) -> None:
    packages = _all(scope)
    with working("Restoring packages"):
        damaged = [package for package in packages if package.faults()]
        if damaged and not flags.dry_run:
            # All match, or none goes in.
            contents = [pinned_files(scope, package) for package in damaged]
            with scope.locked():
                for package, files in zip(damaged, contents, strict=True):
                    store(package, files)
    done = "planned" if flags.dry_run else "restored"
    report(
        scope, [(p, done if p in damaged else "unchanged", None) for p in packages], flags.as_json
    )


def _all(scope: Scope) -> list[Installed]:
    if not scope.lock.exists():
        fix = "Install a package with `ergo install SOURCE`."
        raise InputError("There is no lock file.", fix, path=scope.lock)
    return list(scope.packages().values())


def _find(scopes: Sequence[Scope], names: Sequence[str]) -> tuple[Scope, list[Installed]]:
    """In the first scope that has any of them."""
    for scope in scopes:
        found = [_matching(scope, name) for name in names]
        if all(found):
            return scope, list({p.name: p for packages in found for p in packages}.values())
        if any(found):
            break
    missing = names[found.index([])]
    packages = [package for scope in scopes for package in scope.packages().values()]
    known = [package.name for package in packages]
    holders = [p.name for p in packages if missing.lower() in map(str.lower, p.pin.agents)]
    hint = f"It is an agent of {holders[0]}. " if holders else did_you_mean(missing, known)
    raise InputError(
        f"The {scope.label}'s lock file has no package '{parse_source(missing)}'.",
        f"{hint}Installed: {', '.join(known) or 'nothing'}.",
    )


def _matching(scope: Scope, text: str) -> list[Installed]:
    packages = scope.packages().values()
    if named := [package for package in packages if package.name.lower() == text.lower()]:
        return named
    with suppress(InputError):
        spec = parse_source(text)
        return [package for package in packages if is_from(package.pin, spec, scope)]
    return []

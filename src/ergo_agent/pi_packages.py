"""The packages in Pi's `packages` list, read where Pi put them. Ergo never writes to that list."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.layout import Layout, find_layout, markdown_files, matches, select
from ergo_runtime.resources.root import Root

from .graphs import graph_paths
from .home import Home
from .indexed_root import IndexedRoot
from .lock import is_plain_path

_NPM = r"npm:\s*(@?[^@]+)(?:@.*)?"
_GIT = (
    r"(?:git:\s*(?:\w+://)?|(?:https?|ssh|git)://)(?:[^/]*@)?"
    r"(?P<host>[^/:@]+)(?::\d+(?=/))?[/:](?P<path>[^@#?]+?)(?:\.git)?/?(?:[@#?].*)?"
)


class _Entry(msgspec.Struct):
    source: str
    agents: list[str] | None = None
    skills: list[str] | None = None
    prompts: list[str] | None = None
    autoload: bool = True
    """If not, its filters only switch files on and off in the user's entry for the package."""


class _Settings(msgspec.Struct):
    packages: list[str | _Entry] | None = None


def pi_roots(home: Home, project_settings: Path | None, notices: list[str]) -> list[Root]:
    """The project's, then the user's. A package in both lists is the project's."""
    project = _listed(project_settings, notices) if project_settings else {}
    user = _listed(home.settings, notices)
    roots: list[Root] = []
    for place in project | user:
        folder, entry = project.get(place) or user[place]
        entries = [entry]
        if not entry.autoload and place in project and place in user:
            folder, entries = user[place][0], [user[place][1], entry]
        try:
            if folder.is_dir():
                roots.append(IndexedRoot(home.index, folder, _layout(folder, entries)))
            elif not folder.exists():  # a single file is an extension
                notices.append(f"Skipped a package of Pi's that is not at {folder}. Run Pi once.")
        except InputError as fault:
            notices.append(f"Skipped a package of Pi's. {fault}")
    return roots


def pi_resources(settings: Path) -> list[Path]:
    """The files that the list makes Ergo load, for a project's trust to cover."""
    found: list[Path] = []
    for folder, _ in _listed(settings, []).values():
        try:
            layout = _layout(folder, [_Entry("")])
        except InputError:
            continue
        found += (folder / name for name in ("prompts", *layout.agents, *layout.templates))
        found += ((folder / name).parent for name in layout.skills)
        found += graph_paths(folder)
    return found


def _listed(settings: Path, notices: list[str]) -> dict[str, tuple[Path, _Entry]]:
    """Each package's folder and entry, by a name that is the same in every list."""
    try:
        text = read_text(settings) if settings.is_file() else ""
        listed = msgspec.json.decode(text, type=_Settings).packages if '"packages"' in text else []
    except (InputError, msgspec.DecodeError, RecursionError) as error:
        notices.append(f"Skipped the 'packages' list of {settings}: {error}")
        return {}
    found: dict[str, tuple[Path, _Entry]] = {}
    for number, item in enumerate(listed or (), 1):
        entry = _Entry(item) if isinstance(item, str) else item
        if place := _place(entry.source.strip(), settings.parent):
            found.setdefault(place, (settings.parent / place, entry))
        else:  # by number, as a source may hold a password
            notices.append(f"Skipped package {number} of {settings}: its source can't be read.")
    return found


def _place(source: str, base: Path) -> str | None:
    """Relative to the settings' folder, unless it is the user's own path."""
    if npm := re.fullmatch(_NPM, source):
        place = f"npm/node_modules/{npm[1]}"
    elif git := re.fullmatch(_GIT, source):
        place = f"git/{git['host']}/{git['path']}"
    elif re.match(r"[\w+]+:|$", source) or "\0" in source:
        return None
    else:
        return os.path.realpath(base / os.path.expanduser(source))
    return place if is_plain_path(place) else None


def _layout(folder: Path, entries: Sequence[_Entry]) -> Layout:
    declared = find_layout(folder)
    if declared == Layout():  # by convention, Pi's templates are directly in prompts/
        declared = Layout(templates=(*declared.templates, *select(folder, ["prompts/*.md"])))

    def files(places: Sequence[str], kind: str) -> tuple[str, ...]:
        paths = (path for place in places for path in markdown_files(str(folder / place)))
        names = (os.path.relpath(path, folder) for path in paths)
        return tuple(name for name in names if _is_on(name, kind, entries))

    return Layout(
        files(declared.agents, "agents"),
        files(declared.skills, "skills"),
        files(declared.templates, "prompts"),
        declared.entry,
    )


def _is_on(path: str, kind: str, entries: Sequence[_Entry]) -> bool:
    """The last filter to name the file decides: globs, then `!glob`, `+path` and `-path`."""
    on = False
    for entry in entries:
        filters: list[str] | None = getattr(entry, kind)
        if entry.autoload:
            on = filters is None or (bool(filters) and all(f[:1] in "!+-" for f in filters))
            filters = sorted(filters or (), key=lambda text: "!+-".find(text[:1]))
        for text in filters or ():
            sign = text[0] if text.startswith(("!", "+", "-")) else ""
            pattern = os.path.normpath(text.removeprefix(sign))
            exact = pattern == path or (kind == "skills" and pattern == os.path.dirname(path))
            if exact or (sign in ("", "!") and matches(path, pattern)):
                on = sign in ("", "+")
    return on

"""Where a root keeps its agents, skills and prompt templates."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from ..errors import InputError
from ..messages import FrozenRecord
from .header import read_text

MAX_MANIFEST_BYTES = 64 << 20

_NOT_SOURCES = (".git", ".DS_Store", "__pycache__", "node_modules")


class Layout(FrozenRecord, frozen=True):
    """Files, and folders to scan, relative to the root."""

    agents: tuple[str, ...] = ("agents",)
    skills: tuple[str, ...] = ("skills",)
    templates: tuple[str, ...] = ("prompts/templates",)
    entry: str | None = None
    ignored_code: bool = False
    """Whether its manifest names JavaScript extensions."""
    mirrors: tuple[str, ...] = ()
    """Files of a collection that were passed over for one of that name nearer its top."""
    entry_graph: str | None = None


class _Ours(msgspec.Struct, rename="camel"):
    entry_agent: str | None = None
    entry_graph: str | None = None


class _Manifest(msgspec.Struct):
    ergo: _Ours | None = None
    pi: dict[str, Any] | None = None
    subagents: dict[str, Any] | None = msgspec.field(default=None, name="pi-subagents")


def find_layout(folder: Path) -> Layout:
    """What its package.json declares, or else the conventional folders."""
    path = folder / "package.json"
    text = read_text(path, MAX_MANIFEST_BYTES) if path.is_file() else ""
    if '"ergo"' not in text and '"pi' not in text:
        return Layout()
    try:
        manifest = msgspec.json.decode(text, type=_Manifest)
        pi, more = manifest.pi or {}, manifest.subagents or {}
        if manifest.ergo or not (pi or more):
            ours = manifest.ergo or _Ours()
            return Layout(entry=ours.entry_agent, entry_graph=ours.entry_graph)
        lists = [part.get("agents") for part in (pi, pi.get("subagents") or {}, more)]
        agents = [glob for globs in lists for glob in _globs(globs, [])]
        return Layout(
            agents=select(folder, agents or ["agents"]),
            skills=select(folder, _globs(pi.get("skills"), ["skills"])),
            templates=select(folder, _globs(pi.get("prompts"), ["prompts/*.md"])),
            ignored_code=bool(pi.get("extensions")),
        )
    except (msgspec.DecodeError, ValueError, AttributeError, RecursionError, OSError) as error:
        cause = f"It is not a package's manifest: {error}."
        raise InputError(cause, "Fix it.", path=path, code="bad-manifest") from None


def _globs(value: object, default: list[str]) -> list[str]:
    return (
        default
        if value is None
        else msgspec.convert([value] if isinstance(value, str) else value, list[str])
    )


def select(folder: Path, globs: Sequence[str]) -> tuple[str, ...]:
    """The Markdown files that the globs name or that lie under them. `!` in front excludes."""
    clean = [(not glob.startswith("!"), os.path.normpath(glob.lstrip("!"))) for glob in globs]
    found: dict[str, None] = {}
    for glob in (glob for wanted, glob in clean if wanted):
        if os.path.isabs(glob) or ".." in Path(glob).parts:
            raise ValueError(f"'{glob}' leads out of the package")
        for place in [folder] if glob == "." else sorted(folder.glob(glob)):
            found.update(
                (os.path.relpath(path, folder), None) for path in markdown_files(str(place))
            )
    unwanted = [glob for wanted, glob in clean if not wanted]
    return tuple(path for path in found if not any(matches(path, glob) for glob in unwanted))


def matches(path: str, glob: str) -> bool:
    """Whether the glob names the file, or a folder above it, from the root or by its bare name."""
    forms = (glob, f"{glob}/*", f"*/{glob}", f"*/{glob}/*", glob.replace("**/", ""))
    return any(fnmatchcase(path, form) for form in forms)


def files_under(place: str, *, hidden: bool = False) -> Iterator[str]:
    """In a stable order, and through links. A file gives itself."""
    if not os.path.isdir(place):
        yield from [place] if os.path.lexists(place) else []
        return
    walked, waiting = set(), [place]
    while waiting:
        if (real := os.path.realpath(folder := waiting.pop())) in walked:  # a link to one above
            continue
        walked.add(real)
        with os.scandir(folder) as scan:
            entries = [
                e for e in scan if e.name not in _NOT_SOURCES and (hidden or e.name[0] != ".")
            ]
        yield from sorted(entry.path for entry in entries if not entry.is_dir())
        waiting += sorted((entry.path for entry in entries if entry.is_dir()), reverse=True)


def markdown_files(place: str) -> Iterator[str]:
    return (path for path in files_under(place) if path[-3:].lower() == ".md")

"""From a path to the roots within which it is judged."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from ergo_agent.collection import collection_layout
from ergo_agent.graphs import has_graphs
from ergo_agent.project import HARNESS_FOLDERS, Declaration, Project, find_project
from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.layout import MAX_MANIFEST_BYTES, Layout, find_layout
from ergo_runtime.resources.root import GRAPHS, Root
from ergo_runtime.resources.skills import SKILL_FILE

from .contents import prompt_files

MANIFEST, PYPROJECT = "package.json", "pyproject.toml"

_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")
_PARTS = ("agents", "skills", "prompts")


@dataclass(eq=False)
class Scope:
    """A project, package or collection. Names resolve in the order of its roots."""

    project: Project
    roots: list[Root]
    nested: list[Path] = field(default_factory=list)
    """Packages and projects further down, which stand on their own."""

    @property
    def instructions(self) -> list[str]:
        paths = (self.project.folder / name for name in _INSTRUCTIONS)
        return [str(path) for path in paths if path.is_file()]

    @cached_property
    def files(self) -> set[str]:
        files = set(self.instructions)
        for root in self.roots:
            files.update(root.agent_files, prompt_files(root))
            files.update([str(root.path / MANIFEST)] if find_layout(root.path) != Layout() else [])
        if self.project.declared != Declaration():
            files.add(str(self.project.folder / PYPROJECT))
        return files

    def holds(self, path: Path) -> bool:
        below = os.path.join(path, "")
        return str(path) in self.files or (
            path.is_dir() and any(file.startswith(below) for file in self.files)
        )


def is_package(folder: Path) -> bool:
    """Whether its manifest has our section, as this edition and the Go edition write it."""
    if not (folder / MANIFEST).is_file():
        return False
    return '"entryAgent"' in read_text(folder / MANIFEST, MAX_MANIFEST_BYTES)


@cache
def scope_of(folder: Path, *, search: bool) -> Scope:
    """With `search`, a folder that declares nothing is searched for resources at any depth."""
    project = find_project(folder)
    folder, nested = project.folder, list[Path]()
    places = [(path, layout) for path, layout in project.layouts if path != folder]
    if project.declared.root is None or project.root == folder:
        layout = find_layout(folder)
        if search and layout == Layout() and project.declared.root is None:
            layout, nested = _collection(folder, [path for path, _ in places])
        if (
            layout != Layout()
            or any((folder / part).is_dir() for part in _PARTS)
            or has_graphs(folder)
        ):
            places.insert(0, (folder, layout))
    if places and project.declared.agent:
        places[0] = (places[0][0], replace(places[0][1], entry=project.declared.agent))
    return Scope(project, [Root(*place, skip=project.synced) for place in places], nested)


def _collection(folder: Path, harness_folders: list[Path]) -> tuple[Layout, list[Path]]:
    taken = tuple(
        f"{path.name}/{place}/"
        for path in harness_folders
        for layout in [HARNESS_FOLDERS[path.name]]
        for place in (*layout.agents, *layout.skills, *layout.templates)
    )
    nested: dict[Path, None] = {}

    @cache
    def is_ours(parent: str) -> bool:
        if not parent or not is_ours(os.path.dirname(parent)):
            return not parent
        if parent not in HARNESS_FOLDERS and _stands_alone(folder / parent):
            nested[folder / parent] = None
            return False
        return True

    found = collection_layout(folder)
    agents, skills, templates, mirrors = (
        tuple(p for p in paths if not p.startswith(taken) and is_ours(os.path.dirname(p)))
        for paths in (found.agents, found.skills, found.templates, found.mirrors)
    )
    return Layout(agents, skills, templates, mirrors=mirrors), list(nested)


def _stands_alone(folder: Path) -> bool:
    try:
        declares = find_layout(folder) != Layout() or find_project(folder).declared != Declaration()
    except InputError:
        return True  # so that its own check says why
    return declares or (folder / "prompts" / "system").is_dir() or has_graphs(folder)


def enclosing(path: Path) -> Scope | None:
    """The nearest project or root that the file or folder is a part of."""
    is_folder = path.is_dir()
    if is_folder and ((path / "agents").is_dir() or _stands_alone(path)):
        scope = _whole(path)
        return scope if scope and scope.project.folder != path and scope.holds(path) else None
    for child, parent in _upwards(path):
        declares = (parent / MANIFEST).is_file() or (parent / PYPROJECT).is_file()
        # A collection may well be kept in a folder called agents.
        by_name = child.name in (*_PARTS, GRAPHS, *_INSTRUCTIONS) and (
            not is_folder or parent.is_relative_to(Path.cwd()) or (parent / "prompts").is_dir()
        )
        if declares or by_name or child.name in HARNESS_FOLDERS:
            scope = _whole(parent)
            if scope and scope.holds(path):
                return scope
    return None


@cache
def _whole(folder: Path) -> Scope | None:
    """The project that has this folder as a root, or else the folder itself."""
    with suppress(InputError):  # a broken file above is no reason not to judge this one
        if folder.name in HARNESS_FOLDERS:
            return scope_of(folder.parent, search=False)
        for _, parent in _upwards(folder):
            project = find_project(parent)
            if project.declared.root and project.root and project.root.resolve() == folder:
                return scope_of(parent, search=False)
    with suppress(InputError):
        return scope_of(folder, search=False)
    return None


def _upwards(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each folder above, with the child by which it was reached, as far as a repository's top."""
    while path != path.parent and not (path / ".git").exists():
        yield path, path.parent
        path = path.parent


def repository_of(path: Path) -> Path | None:
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


@cache
def loose_scope(folder: Path) -> Scope:
    """For a file that is in no root: the Markdown files beside it are its root."""
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".md"))
    skills = tuple(name for name in names if name.lower() == SKILL_FILE.lower())
    templates = tuple(
        name
        for name in names
        if name.lower().endswith(".prompt.md") or folder.name in ("commands", "prompts")
    )
    agents = () if skills else tuple(sorted({*names} - {*templates}))
    return Scope(Project(folder, Declaration()), [Root(folder, Layout(agents, skills, templates))])

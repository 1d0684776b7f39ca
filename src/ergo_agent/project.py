"""What a working folder offers to Ergo. Finding this out runs nothing."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.layout import Layout, files_under, markdown_files
from ergo_runtime.resources.root import GRAPHS, ROOT_PARTS, Root

from .graphs import graph_paths, has_graphs
from .mcp_setup.files import project_programs
from .pi_packages import pi_resources
from .sync_record import read_record

HARNESS_FOLDERS = {
    ".pi": Layout(templates=("prompts",)),
    ".agents": Layout(agents=(), templates=()),
    ".claude": Layout(templates=("commands",)),
    ".github": Layout(skills=(), templates=()),
    ".opencode": Layout(agents=("agent", "agents"), skills=(), templates=()),
    ".gemini": Layout(skills=(), templates=()),
}


class Declaration(msgspec.Struct, forbid_unknown_fields=True):
    """`[tool.ergo]` in pyproject.toml."""

    root: str | None = None
    agent: str | None = None
    tools: str | None = None
    model: str | None = None


class Project(msgspec.Struct, frozen=True, dict=True):
    folder: Path
    declared: Declaration

    @cached_property
    def root(self) -> Path | None:
        if self.declared.root is not None:
            return self.folder / self.declared.root
        # Many repositories have an agents/ folder of code, perhaps with a README.
        files = markdown_files(str(self.folder / "agents"))
        return self.folder if any(map(_has_frontmatter, files)) else None

    @cached_property
    def layouts(self) -> list[tuple[Path, Layout]]:
        """Its own root, then each harness's folder that it has."""
        own = [(self.root, Root(self.root).layout)] if self.root else []
        if not own and has_graphs(self.folder):  # which run agents from elsewhere
            own = [(self.folder, Layout((), (), ()))]
        harnesses = [(self.folder / name, layout) for name, layout in HARNESS_FOLDERS.items()]
        return [*own, *((path, layout) for path, layout in harnesses if path.is_dir())]

    @cached_property
    def synced(self) -> frozenset[str]:
        """The files that `ergo sync` wrote. They are copies, so discovery and trust skip them."""
        return frozenset(str(self.folder / name) for name in read_record(self.folder).files)

    @property
    def lock(self) -> Path:
        return self.folder / ".pi" / "ergo.lock.json"

    @property
    def settings(self) -> Path:
        return self.folder / ".pi" / "settings.json"

    @property
    def claude_settings(self) -> list[Path]:
        return [self.folder / ".claude" / f"settings{kind}.json" for kind in ("", ".local")]

    @property
    def claude_denials(self) -> list[str]:
        """Trust covers these and not their files, which change with each "always allow"."""
        return claude_denials_in(self.claude_settings, self.folder, [])

    @property
    def mcp_files(self) -> list[Path]:
        return [self.folder / ".pi" / "mcp.json", self.folder / ".mcp.json"]

    @property
    def instructions(self) -> list[Path]:
        """AGENTS.md, else CLAUDE.md, in each folder from the top down."""
        found = (
            next((f / name for name in ("AGENTS.md", "CLAUDE.md") if (f / name).is_file()), None)
            for f in (*reversed(self.folder.parents), self.folder)
        )
        return [path for path in found if path]

    @property
    def configuration(self) -> list[Path]:
        """The files and folders that take effect once the project is trusted."""
        places = [self.root / part for part in ROOT_PARTS if part != GRAPHS] if self.root else []
        for path, layout in self.layouts:
            places += graph_paths(path)  # and not the charts that may lie beside them
            parts = (*layout.agents, *layout.skills, *layout.templates)
            if path != self.root:
                places += [path / part for part in parts if self._has_own_files(path / part)]
            else:  # a manifest may name files anywhere
                places += [path / part for part in parts if Path(part).parts[0] not in ROOT_PARTS]
        places += [self.settings, *pi_resources(self.settings), self.lock, *self.instructions]
        places += [*self.mcp_files, *project_programs(self.folder, self.mcp_files)]
        if self.declared.tools:
            top = self.declared.tools.partition(":")[0].partition(".")[0]
            places += [base / name for base in self._import_path for name in (top, f"{top}.py")]
        return [place for place in places if place.exists()]

    def configuration_names(self) -> list[str]:
        """All that trust covers, for the user to read."""
        denials = ["the deny rules in .claude"] if self.claude_denials else []
        return [*self.names_to_load(), *denials]

    def names_to_load(self, besides: Path | None = None) -> list[str]:
        """Leaves out the parts of the root `besides`."""
        names = [
            os.path.relpath(place, self.folder)
            for place in dict.fromkeys(
                place.parent if place.parent.name == GRAPHS else place
                for place in self.configuration
            )
            if place.parent != besides or place.name not in ROOT_PARTS
        ]
        return names if self.declared == Declaration() else ["[tool.ergo]", *names]

    def _has_own_files(self, place: Path) -> bool:
        return any(path not in self.synced for path in files_under(str(place)))

    @property
    def _import_path(self) -> list[Path]:
        return [self.folder, self.folder / "src"]

    def import_tools(self) -> list[Callable[..., Any]]:
        """Runs the project's code: for a trusted project only."""
        if not self.declared.tools:
            return []
        module, _, attribute = self.declared.tools.partition(":")
        path = self.folder / "pyproject.toml"
        if not module or not attribute:
            cause = f"'{self.declared.tools}' doesn't name a list of tools."
            raise InputError(cause, 'Write tools = "module:attribute".', path=path)
        before, ours = sys.path[:], [str(folder) for folder in self._import_path]
        sys.path[:0] = ours
        try:
            return list(getattr(import_module(module), attribute))
        except (Exception, SystemExit) as error:
            cause = f"'{self.declared.tools}' didn't load: {type(error).__name__}: {error}."
            raise InputError(cause, _import_advice(error, module), path=path) from None
        finally:
            # Last from now on, so that a project's `email.py` can't break our own late imports.
            sys.path[:] = dict.fromkeys([*before, *sys.path])


def claude_denials_in(files: list[Path], top: Path, notices: list[str]) -> list[str]:
    rules = []
    for path in filter(os.path.isfile, files):
        from .claude_rules import claude_denials

        rules += claude_denials(path, top, notices)
    return rules


def _has_frontmatter(path: str) -> bool:
    try:
        return read_text(Path(path)).lstrip().startswith("---")
    except InputError:
        return True  # so that the root reports it


def _import_advice(error: BaseException, module: str) -> str:
    missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if missing and missing != module.partition(".")[0]:
        return (
            f"Install the package that has '{missing}' beside Ergo, "
            f"as with `pipx inject ergo-agent {missing}`."
        )
    return "It must be a list of @tool functions, in a module of the project's folder or its src/."


def find_project(cwd: Path) -> Project:
    folder = cwd.resolve()
    path = folder / "pyproject.toml"
    text = read_text(path) if path.is_file() else ""
    if "ergo" not in text:  # a broken file of another project's is no reason to stop
        return Project(folder, Declaration())
    import tomllib

    try:
        table = tomllib.loads(text).get("tool", {}).get("ergo", {})
        return Project(folder, msgspec.convert(table, Declaration))
    except (ValueError, AttributeError, msgspec.ValidationError) as error:
        fix = "[tool.ergo] takes root, agent, tools and model, each a string."
        raise InputError(f"It can't be read: {error}.", fix, path=path) from None

"""A project's bench. It holds what a clone of the project would, and nothing of the user's."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from ergo_agent import SUITE
from ergo_agent.home import Home
from ergo_agent.host import Host, instructions_text
from ergo_agent.installed import required_roots
from ergo_agent.project import Declaration, Project, find_project
from ergo_agent.settings import budget_of, extensions_of, options_of, policy_of, read_settings
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.root import Root
from ergo_runtime.testing import Bench
from ergo_runtime.testing.cases.scratch import bare_environment, environment

_CORE_PLUGIN = re.compile(r"-p (?:\w+\._core|ergo_runtime)\.pytest_plugin")
_imported_from: dict[str, Path] = {}


def project_of(start: Path) -> Path:
    """The nearest folder with a project, within the repository; by default the working one."""
    here, start = Path.cwd().resolve(), start.resolve()
    home = Path.home().resolve()  # its .claude/ and .pi/ are the user's own
    for folder in (start, *start.parents):
        project = find_project(folder)
        if project.declared != Declaration() or project.root or project.lock.is_file():
            return folder
        if folder == home:
            break
        if (folder / ".git").exists() or (folder == here and _has_agents(project)):
            return folder
    return here if start.is_relative_to(here) and not home.is_relative_to(here) else start


def _has_agents(project: Project) -> bool:
    return any(Root(path, layout).agent_files for path, layout in project.layouts)


@cache
def open_bench(folder: Path, root: Path | None = None, *, offline: bool = True) -> Bench:
    """`root` takes the place of the project's own, so that they can't make up for what it lacks."""
    host = Host(folder, root, trust=True, env={"HOME": os.devnull})
    project = host.project
    settings = read_settings(project.settings)
    options = options_of([settings])
    # A module may read its keys as it is imported.
    with environment(bare_environment(os.devnull, options.pass_env)) if offline else nullcontext():
        tools, extensions = _import_tools(project), extensions_in(project.settings)
    roots: list[Root]
    if project.root and _runs_on_the_core_alone(folder):
        roots, instructions = [host.root or Root(project.root)], []
    else:
        own = [host.root] if host.root else host.project_roots
        roots = [*own, *required_roots(Home(os.environ), project.lock), Root(SUITE)]
        instructions = [path for path in project.instructions if path.parent == folder]
    return Bench(
        *roots,
        agent=host.entry_agent,
        tools=tools,
        extensions=extensions,
        policy=policy_of([settings]),
        options=options,
        project=folder,
        budget=budget_of([settings]),
        model_hints=settings.model_hints,
        context=instructions_text(instructions),
    )


def _runs_on_the_core_alone(folder: Path) -> bool:
    """As an app from `ergo new` does. A recording made here must replay under its own pytest."""
    path = folder / "pyproject.toml"
    return path.is_file() and _CORE_PLUGIN.search(read_text(path)) is not None


def extensions_in(*settings: Path) -> list[Any]:
    """Their hooks are part of the gate. Telemetry would send a test's spans somewhere."""
    named = [
        (name, path)
        for path in settings
        for name in extensions_of(read_settings(path))
        if name.lower() != "otel"
    ]
    if not named:
        return []
    from ergo_agent.extensions import load_extensions

    return load_extensions(named)


def _import_tools(project: Project) -> list[Callable[..., Any]]:
    top = (project.declared.tools or "").partition(":")[0].partition(".")[0]
    if _imported_from.get(top, project.folder) != project.folder:  # a namesake in another project
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
    _imported_from[top] = project.folder
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return project.import_tools()
    finally:
        sys.dont_write_bytecode = before

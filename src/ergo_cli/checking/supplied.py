"""What a project gives its agents besides files, found without running any of it."""

import os
from dataclasses import dataclass

from ergo_agent.lock import read_lock
from ergo_agent.mcp_setup.files import project_entries
from ergo_agent.project import Project
from ergo_agent.settings import extensions_of, read_settings
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.skills import command_key

from .tool_reader import ToolReader


@dataclass(frozen=True)
class Supplied:
    tools: frozenset[str] = frozenset()
    more_tools: bool = False
    """There may be others: a list is computed, an extension is named, or this is a package."""
    agents: frozenset[str] = frozenset()
    skills: frozenset[str] = frozenset()
    """These and `agents` are in the project's lock file. Their files are on one machine only."""
    servers: frozenset[str] = frozenset()


def supplied_by(project: Project, *, packaged: bool) -> Supplied:
    reader = ToolReader([project.folder, project.folder / "src"])
    if project.declared.tools:
        module, _, attribute = project.declared.tools.partition(":")
        reader.read_name(module, attribute)
    pins = read_lock(project.lock).values()
    return Supplied(
        frozenset(reader.names),
        packaged or reader.unsure or _has_extensions(project),
        frozenset(name_key(name) for pin in pins for name in pin.agents),
        frozenset(
            command_key(os.path.basename(os.path.dirname(s))) for p in pins for s in p.skills
        ),
        frozenset(entry.name.lower() for entry in project_entries(project.mcp_files)),
    )


def _has_extensions(project: Project) -> bool:
    try:
        return any(
            name.lower() != "otel" for name in extensions_of(read_settings(project.settings))
        )
    except InputError:  # which is a finding of its own
        return False

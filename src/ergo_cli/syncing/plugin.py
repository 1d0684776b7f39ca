"""An agent's closure as a plugin for Claude Code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ergo_agent.sync_record import Places
from ergo_runtime.errors import InputError
from ergo_runtime.text import well_formed

from ..packaging.closure import find_closure
from ..packaging.extras import gather_licences
from ..packaging.manifest import check_license, check_version
from ..packaging.sources import File, write_files
from ..staging import staged
from .selection import closure_selection
from .targets import TARGETS
from .writer import Remark, Writer

# A plugin's agents are called PLUGIN:NAME, so none can clash with a built-in one.
_TARGET = replace(
    TARGETS["claude"], places=Places("agents", "skills", "commands"), built_in_agents=()
)
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


@dataclass(frozen=True, slots=True)
class Plugin:
    path: Path
    manifest: dict[str, str]
    files: list[str]
    remarks: list[Remark]
    warnings: list[str]


def build_plugin(
    agent: str,
    root: Path | None,
    output: Path | None,
    *,
    name: str | None,
    version: str,
    license: str | None,
) -> Plugin:
    """Creates `output` (by default dist/AGENT), or raises and leaves nothing."""
    check_version(version)
    if license is not None:
        check_license(license)
    closure = find_closure(agent, root)
    entry = closure.entry
    if name is None:
        name = "-".join(_NAME.findall(entry.profile.name.lower()))
    if not _NAME.fullmatch(name):
        fix = "Give -name small letters, digits and hyphens, as in my-agent."
        raise InputError(f"'{name}' is not a plugin's name.", fix)
    homes = {each.root: each.home for each in closure.agents}
    selection = closure_selection(closure.team.members, homes, [entry.root])
    files, _ = gather_licences(entry.home)

    def place(more: Mapping[str, File]) -> bool:
        files.update(more)
        return True

    writer = Writer(selection, _TARGET, place)
    writer.write()
    if writer.faults:
        raise writer.faults[0]
    description = well_formed(entry.profile.description)
    manifest = {"name": name, "version": version, "description": description}
    manifest |= {"license": license} if license else {}
    data = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    files[".claude-plugin/plugin.json"] = File(data)
    output = output or Path("dist", entry.profile.name)
    with staged(output) as folder:
        write_files(files, folder)
    warnings = list(dict.fromkeys([*closure.warnings, *selection.warnings]))
    return Plugin(output, manifest, sorted(files), writer.remarks, warnings)

"""Building a package: gather its files, write them, read them back, and only then publish."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ergo_runtime.errors import InputError
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import Team

from ..staging import refuse_existing, staged
from .closure import Closure, alike, find_closure, find_graph_closure
from .extras import SKILLS, TEMPLATES, gather_extras, gather_graphs, gather_licences
from .manifest import (
    MANIFEST,
    Manifest,
    check_license,
    check_name,
    check_version,
    contract_of,
    digest,
    npm_name,
    tarball_stem,
)
from .profile_text import harness_path, profile_text
from .readme import readme_text
from .sources import File, Sources, check_size, write_files
from .validate import find_faults

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

DEFAULT_VERSION = "0.1.0"


@dataclass(frozen=True, slots=True)
class Package:
    path: Path
    archive: Path | None
    manifest: Manifest
    team: Team
    from_suite: list[str]
    """The agents that came from the default suite."""
    warnings: list[str]
    graphs: list[str]


def build_package(
    agent: str,
    root: Path | None,
    output: Path | None,
    *,
    name: str | None = None,
    version: str = DEFAULT_VERSION,
    license: str | None = None,
    archive: bool = False,
    is_graph: bool = False,
) -> Package:
    """Creates `output` (by default dist/AGENT) and its archive, or raises and leaves nothing.

    With no `root`, the agent is the working folder's project's, or else the default suite's.
    If `is_graph`, `agent` is a graph's name or file.
    """
    check_version(version)
    if name is not None:
        check_name(name)
    if license is not None:
        check_license(license)
    closure = (find_graph_closure if is_graph else find_closure)(agent, root)
    entry = (closure.graph or closure.entry.profile).name
    name, output = name or npm_name(entry), output or Path("dist", entry)
    refuse_existing(output)
    tarball = _archive_path(output, name, version) if archive else None
    warnings = list(closure.warnings)
    files = _agent_files(closure) | gather_extras(closure, warnings)
    licences, licence_file = gather_licences(Sources(closure.root.path))
    license = license or (f"SEE LICENSE IN {licence_file}" if licence_file else "UNLICENSED")
    carried = gather_graphs(closure, warnings)
    files |= licences | {path: file for path, (_, file) in carried.items()}
    graphs = [graph for graph, _ in carried.values()]
    manifest = _add_manifest(files, closure, graphs, name, version, license)
    check_size(sum(len(file.data) for file in files.values()))  # as an install will count it
    _publish(files, closure, output, tarball)
    names = [graph.name for graph in graphs]
    return Package(output, tarball, manifest, closure.team, closure.from_suite, warnings, names)


def _archive_path(output: Path, name: str, version: str) -> Path:
    path = output.parent / f"{tarball_stem(name)}{version}.tgz"
    if path == output:
        raise InputError("The archive needs this name.", "Name another folder.", path=output)
    refuse_existing(path)
    return path


def _agent_files(closure: Closure) -> dict[str, File]:
    files: dict[str, File] = {}
    for agent in closure.agents:
        profile = agent.profile
        files[f"agents/{profile.name}.md"] = File(profile_text(profile).encode())
        files[harness_path(profile)] = File((profile.harness or "").encode())
    return files


def _add_manifest(
    files: dict[str, File],
    closure: Closure,
    graphs: Sequence["Graph"],
    name: str,
    version: str,
    license: str,
) -> Manifest:
    """Adds the two files that describe the others: the README and the manifest."""
    profiles = [agent.profile for agent in closure.agents]
    pi: dict[str, object] = {"agents": ["agents/*.md"]}
    if any(path.startswith(f"{SKILLS}/") for path in files):
        pi["skills"] = [SKILLS]
    if any(path.startswith(f"{TEMPLATES}/") for path in files):
        pi["prompts"] = [f"{TEMPLATES}/*.md"]
    manifest = Manifest(
        name=name,
        version=version,
        description=str((closure.graph or closure.entry.profile).description) or name,
        license=license,
        keywords=["pi-package"],
        pi=pi,
        ergo=contract_of(closure.entry.profile.name, profiles),
    )
    if closure.graph:
        manifest.ergo.entry_graph = closure.graph.name
    files["README.md"] = File(readme_text(manifest, profiles, graphs).encode())
    manifest.files = sorted({path.partition("/")[0] for path in files})
    manifest.ergo.integrity = {path: digest([files[path].data]) for path in sorted(files)}
    files[MANIFEST] = File(manifest.encode())
    return manifest


def _publish(
    files: Mapping[str, File], closure: Closure, output: Path, tarball: Path | None
) -> None:
    placed: Path | None = None
    try:
        with staged(output) as folder:
            write_files(files, folder)
            _read_back(Root(folder), closure, output)
            if tarball:
                from .archive import write_archive

                with staged(tarball) as path:
                    write_archive(files, path)
                placed = tarball
    except BaseException:
        if placed:  # both or neither
            placed.unlink()
        raise


def _read_back(built: Root, closure: Closure, output: Path) -> None:
    for fault in find_faults(built):
        path = output / os.path.relpath(fault.path or built.path, built.path)
        raise InputError(f"The package would not be valid: {fault.cause}", fault.fix, path=path)
    for agent, profile in zip(closure.agents, built.profiles, strict=True):
        if not alike(agent.profile, profile):
            raise InputError(
                "This agent would not be the same once packaged.",
                "If a delegate is called 'none' or 'null', which mean an empty list, rename it.",
                path=agent.profile.path,
            )

"""Checking a package by reading its folder, whoever built it."""

import os
from collections.abc import Iterator
from pathlib import Path

from ergo_agent.graphs import read_graphs
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import EVERY_AGENT, MAY_DELEGATE_TO, OWN_ROOT, Profile, name_key
from ergo_runtime.resources.root import Root
from ergo_runtime.text import excerpt

from .manifest import MANIFEST, Manifest, contract_of, file_digest, read_manifest

NOT_RESOURCES = (".git", ".gitattributes", ".gitignore", ".DS_Store")
"""At the top of a package's clone, these are no part of it."""

_REBUILD = "Build the package again from its sources, or get a fresh copy."


def find_faults(package: Root) -> list[InputError]:
    """Empty for a valid package."""
    present = listing(package.path, unentered=".git")
    files = {name for name, is_regular in present.items() if is_regular and _is_resource(name)}
    irregular = sorted(name for name in present if not present[name] and name != ".git")
    cause = "It is not a regular file or folder."
    odd = [InputError(cause, _REBUILD, path=package.path / name) for name in irregular]
    if MANIFEST in irregular:
        return odd
    try:
        manifest = read_manifest(package.path / MANIFEST)
    except InputError as fault:
        return [*odd, fault]
    if odd:  # loading the agents could leave the package, or wait on a pipe
        return [*odd, *_integrity_faults(manifest, files, package.path)]
    profiles = package.profiles
    return [
        *package.faults,  # broken profiles, duplicate names, prompts that are missing or outside
        *_delegation_faults(profiles),
        *_contract_faults(manifest, profiles, package.path / MANIFEST),
        *_graph_faults(manifest, package),
        *_integrity_faults(manifest, files, package.path),
    ]


def listing(folder: Path, unentered: str = "") -> dict[str, bool]:
    """Each name in it that is not a folder's, and whether it is a regular file's."""
    found: dict[str, bool] = {}
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    found[name] = entry.is_file(follow_symlinks=False)
                elif name != unentered:
                    pending.append(f"{name}/")
    return found


def _is_resource(name: str) -> bool:
    return name not in NOT_RESOURCES and not name.endswith("/.DS_Store")


def _delegation_faults(profiles: list[Profile]) -> Iterator[InputError]:
    by_name = {profile.name.lower(): profile for profile in profiles}
    for profile in profiles:
        for name in profile.delegates:
            target = by_name.get(name.lower())
            if name in (EVERY_AGENT, OWN_ROOT):
                cause = "It delegates to a wildcard, where a package must give names."
            elif target is None:
                cause = f"The delegate '{name}' is not in the package."
            elif target.role not in MAY_DELEGATE_TO[profile.role]:
                cause = f"Role violation: a {profile.role} can't call '{name}', a {target.role}."
            else:
                continue
            yield InputError(cause, _REBUILD, path=profile.path)


def _graph_faults(manifest: Manifest, package: Root) -> Iterator[InputError]:
    entry = manifest.ergo.entry_graph
    if manifest.ergo.integrity is None and not entry:
        return  # another builder's graphs/ need not hold our graphs
    graphs = read_graphs(package)
    yield from graphs.faults
    if entry and name_key(entry) not in graphs.usable:
        cause = f"The entry graph '{entry}' is not in the package."
        yield InputError(cause, _REBUILD, path=package.path / MANIFEST)
    for graph in graphs.usable.values():
        for node in graph.nodes:
            if name_key(node.agent_name) not in package.agents.usable:
                cause = f"The agent '{node.agent_name}' is not in the package."
                yield graph.fault(node, "agent", cause, _REBUILD)


def _contract_faults(
    manifest: Manifest, profiles: list[Profile], path: Path
) -> Iterator[InputError]:
    stated = manifest.ergo
    key = name_key(stated.entry_agent)
    entry = next((profile.name for profile in profiles if profile.name.lower() == key), None)
    if entry is None:
        cause = f"The entry agent '{stated.entry_agent}' is not in the package."
        yield InputError(cause, _REBUILD, path=path)
        return
    actual = contract_of(entry, profiles)
    for field, listed, needed in (
        ("agentDependencies", stated.agent_dependencies, actual.agent_dependencies),
        ("requiredAgents", stated.required_agents or [], actual.required_agents or []),
        ("requiredTools", stated.required_tools, actual.required_tools),
        ("optionalTools", stated.optional_tools, actual.optional_tools),
    ):
        if sorted(listed) != needed:
            difference = ", ".join(sorted({*listed} ^ {*needed})) or "a name is repeated"
            cause = f"'{field}' doesn't match the profiles: {excerpt(difference, 200)}."
            yield InputError(cause, _REBUILD, path=path)


def _integrity_faults(manifest: Manifest, files: set[str], folder: Path) -> Iterator[InputError]:
    hashes = manifest.ergo.integrity
    if hashes is None:
        return
    published = {name.strip("/") for name in manifest.files or ()}
    for name in sorted(hashes.keys() | (files - {MANIFEST})):
        if name not in files:
            cause = "The manifest lists it, but it is missing."
        elif name not in hashes:
            cause = "It was added: the manifest has no hash for it."
        elif file_digest(f"{folder}/{name}") != hashes[name]:
            cause = "It has changed: its hash is not the manifest's."
        elif manifest.files is not None and not _covered(name, published):
            cause = "The manifest's 'files' leaves it out, so npm would drop it."
        else:
            continue
        yield InputError(cause, _REBUILD, path=f"{folder}/{name}")


def _covered(name: str, published: set[str]) -> bool:
    while name and name not in published:
        name = name.rpartition("/")[0]
    return bool(name)

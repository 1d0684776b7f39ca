"""Choosing the files to install, and pinning them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ergo_agent import SUITE
from ergo_agent.collection import mirror_notice
from ergo_agent.graphs import read_graphs
from ergo_agent.lock import Caller, Pin, is_plain_path
from ergo_runtime.errors import InputError
from ergo_runtime.permissions.workspace import is_secret_name
from ergo_runtime.resources.dialects import KNOWN_KEYS, LIMIT_KEYS
from ergo_runtime.resources.header import read_document
from ergo_runtime.resources.layout import Layout
from ergo_runtime.resources.profile import Note, Profile, name_key
from ergo_runtime.resources.profile_file import read_profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import read_skill
from ergo_runtime.resources.team import Resolver, find_profile

from ..packaging.extras import LEGAL, wanted
from ..packaging.manifest import MANIFEST, digest
from ..packaging.sources import File, Sources
from .survey import Offer


@dataclass(frozen=True, slots=True)
class Contents:
    pin: Pin
    files: dict[str, File]
    left_out: list[str]
    """What couldn't be taken, and why."""


def gather(offer: Offer, asked: Pin, top: Path) -> Contents:
    """Fills in `asked`. `top` is the top of the source, which may have the licence."""
    root, sources = offer.root, Sources(offer.root.path)
    profiles = closure(root, asked.only) if asked.only else root.profiles
    left_out = [] if asked.only else [str(fault) for fault in _faults(root)]
    left_out += filter(None, [mirror_notice(root.layout)])
    skills, templates = _extras(root, profiles if asked.only else None, left_out)
    graphs = [] if asked.only else list(_graph_files(root, left_out))
    if not (profiles or skills or templates or graphs):
        code = " Its pi.extensions are JavaScript, which is ignored." * root.layout.ignored_code
        fix = " ".join(left_out[:3]) or "Name another source, or a subfolder with --path."
        cause = f"It has no agent, skill, template or graph that Ergo can use.{code}"
        raise InputError(cause, fix, path=root.path)
    paths = [
        *(path for profile in profiles for path in _agent_files(profile, root)),
        *(path for skill in skills for path in _skill_files(skill, sources, left_out)),
        *templates,
        *graphs,
        *_package_files(offer, whole=not asked.only),
    ]
    files = {_name(path, root): sources.read(path, text=False) for path in dict.fromkeys(paths)}
    # A package of ours carries its own licence, and may have no file added.
    files = licence_files(root.path, root.path if offer.about.ergo else top) | files
    agents = {profile.name: _name(Path(profile.path), root) for profile in profiles}
    nameless = any(
        path.parent == root.path and read_skill(path).name == root.path.name for path in skills
    )
    pin = replace(
        asked,
        entry=root.entry if root.entry in agents else None,
        agents=agents,
        callers={p.name: caller for p in profiles if (caller := _caller(p, root))},
        skills=tuple(sorted(_name(path, root) for path in skills)),
        folder_name=asked.folder_name if nameless else None,
        templates=tuple(sorted(_name(path, root) for path in templates)),
        executable=tuple(sorted(name for name, file in files.items() if file.executable)),
        files={name: digest([file.data]) for name, file in files.items()},
    )
    return Contents(pin, files, left_out)


def closure(root: Root, names: Sequence[str]) -> list[Profile]:
    """The agents, and all of the root's that they can reach."""
    resolver = Resolver([root, Root(SUITE)], freeze=False)
    for name in names:
        resolver.add(*find_profile(name, [root]))
    own = {profile.path for profile in root.profiles}
    return [member.profile for member in resolver.members if member.profile.path in own]


def licence_files(folder: Path, top: Path) -> dict[str, File]:
    """The folder's own, or else those at the top of its source."""
    for sources in map(Sources, (folder, top)):
        names = [path.name for path in sources.root.iterdir() if path.is_file()]
        if names := list(filter(LEGAL.fullmatch, names)):
            return {name: sources.read(sources.root / name, text=False) for name in names}
    return {}


def _faults(root: Root) -> list[InputError]:
    return [*root.faults, *root.skills.faults, *root.templates.faults]


def _extras(
    root: Root, profiles: list[Profile] | None, left_out: list[str]
) -> tuple[list[Path], list[Path]]:
    """The skills and templates that the profiles use, or else all."""
    skills, templates = root.skills.usable, root.templates.usable
    every = [Path(s.path) for s in skills.values()], [Path(t.path) for t in templates.values()]
    if profiles is None:
        return every
    places = (tuple(str(path.relative_to(root.path)) for path in paths) for paths in every)
    sound = Root(root.path, Layout((), next(places), next(places)))

    def named(profile: Profile) -> Profile:
        """One that names none takes those of its own root, which in a collection is its plug-in."""
        inside = f"/{os.path.relpath(profile.path, root.path)}".rpartition("/agents/")[0]
        home = f"{root.path}{inside}/"
        near = [k for k, skill in skills.items() if skill.path.startswith(home)]
        close = [k for k, template in templates.items() if template.path.startswith(home)]
        return replace(
            profile,
            skills=tuple(near) if profile.skills is None else profile.skills,
            templates=tuple(close) if profile.templates is None else profile.templates,
        )

    profiles = [named(profile) for profile in profiles]
    return (
        [Path(item.path) for item in wanted("skill", sound, profiles, left_out)],
        [Path(item.path) for item in wanted("template", sound, profiles, left_out)],
    )


def _graph_files(root: Root, left_out: list[str]) -> Iterator[Path]:
    """Once a broken agent is left out, another root's must not stand in for it in a graph."""
    graphs, agents = read_graphs(root), root.agents
    left_out += map(str, graphs.faults)
    broken = agents.unusable.keys() - agents.usable.keys()
    for graph in graphs.usable.values():
        if node := next((n for n in graph.nodes if name_key(n.agent_name) in broken), None):
            left_out.append(str(graph.fault(node, "agent", "Its agent could not be installed.")))
        else:
            yield Path(graph.path or "")


def _agent_files(profile: Profile, root: Root) -> Iterator[Path]:
    yield (path := Path(profile.path))
    if profile.harness is not None and (document := read_document(path, KNOWN_KEYS, LIMIT_KEYS)):
        yield Path(os.path.normpath(root.path / str(document.values["system-prompt"]).strip()))


def _skill_files(skill: Path, sources: Sources, left_out: list[str]) -> Iterator[Path]:
    for path in sources.files_under(skill.parent):
        if is_secret_name(str(path.relative_to(sources.root))):
            left_out.append(f"{path}: It is named like a secret file.")
        else:
            yield path


def _package_files(offer: Offer, *, whole: bool) -> list[Path]:
    """A manifest of ours describes the whole package, so it can't go with a part."""
    folder, ours = offer.root.path, offer.about.ergo
    if ours and not whole:
        return []
    hashed = ours.get("integrity") if ours else None
    names = [MANIFEST, *(hashed if isinstance(hashed, dict) else ())]
    return [folder / name for name in names if (folder / name).is_file()]


def _caller(profile: Profile, root: Root) -> Caller | None:
    """Without the rest of its source, an agent's file might be read as allowing more."""
    if not (profile.delegates or "subagent" in profile.all_tools):
        return None
    alone, agents = read_profile(Path(profile.path), root.real_path), root.agents
    notes = [note for note in profile.source.notes if note not in alone.source.notes]
    # Once a broken agent is left out, another root's of that name must not stand in for it.
    broken = [
        name
        for name in profile.delegates
        if name_key(name) in agents.unusable and name_key(name) not in agents.usable
    ]
    for name in broken:
        text = f"The delegate '{name}' is dropped: its file could not be installed."
        notes.append(Note("dropped-delegate", text, profile.delegates_line))
    delegates = tuple(name for name in profile.delegates if name not in broken)
    if (profile.role, delegates) == (alone.role, alone.delegates) and not notes:
        return None
    return Caller(profile.role, delegates, tuple(notes))


def _name(path: Path, root: Root) -> str:
    name = str(path).removeprefix(f"{root.path}/")
    if not is_plain_path(name):
        raise InputError("A lock file can't hold this name.", "Rename it.", path=path)
    return name

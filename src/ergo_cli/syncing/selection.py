"""Choosing what to write: a project's resources, a root's, or one agent's closure."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ergo_agent import SUITE
from ergo_agent.collection import open_root
from ergo_agent.home import Home
from ergo_agent.installed import required_roots
from ergo_agent.lock import user_lock
from ergo_agent.project import Project
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import Skill, Template
from ergo_runtime.resources.team import Member, Resolver, find_profile, visible_profiles

from ..packaging.extras import wanted
from ..packaging.sources import Sources


@dataclass(slots=True)
class Selection:
    members: list[Member]
    """Delegates come before their callers."""
    preferred: list[Profile]
    """The members that keep their names if another member has the same."""
    homes: dict[str, Sources]
    """What reads each agent, skill and template, by its path."""
    extras: list[Skill | Template] = field(default_factory=list)
    faults: list[InputError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def project_roots(project: Project) -> list[Root]:
    """Syncing runs nothing, so they need no trust."""
    return [Root(path, layout, skip=project.synced) for path, layout in project.layouts]


def select(project: Project, own: list[Root], root: Path | None, agent: str | None) -> Selection:
    """So that every machine writes the same, the user's packages are only a last resort."""
    warnings: list[str] = []
    if root:
        named = open_root(root)
        roots = [Root(named.real_path, named.layout, skip=project.synced)]
    else:
        user = Home(os.environ)  # without a package that is missing, its output would be removed
        roots = [*own, *required_roots(user, project.lock)]
        known = (
            any(each.get(agent) for each in (*roots, Root(SUITE)))
            if agent
            else any(each.agent_files for each in roots)
        )
        if not known and (users := required_roots(user, user_lock(user))):
            roots += users
            warnings.append(
                "These are your own packages. For others to get them, install with --project."
            )
    searched = [*roots, Root(SUITE)]
    resolver = Resolver(searched, freeze=True)
    # In a project, one harness's folder often links to another's.
    homes = {each: Sources(each.path) for each in searched} | {
        each: Sources(project.folder) for each in own if each.path.is_relative_to(project.folder)
    }
    if agent:
        home, entry = find_profile(agent, searched)
        resolver.add(home, entry)
        selection = closure_selection(resolver.members, homes, roots=[*roots, home])
    else:
        selection = _everything(resolver, homes, roots)
    selection.warnings += [*warnings, *map(str, resolver.dropped)]
    profiles = [member.profile for member in resolver.members]
    selection.warnings += (f"{p.path}: {warning}" for p in profiles for warning in p.warnings)
    selection.extras = [
        item for item in selection.extras if os.path.realpath(item.path) not in project.synced
    ]
    return selection


def closure_selection(
    members: list[Member], homes: dict[Root, Sources], roots: Sequence[Root]
) -> Selection:
    """The entry is the last member. Only agents of `roots` bring their skills and templates."""
    selection = Selection(members, [members[-1].profile], _agent_homes(homes))
    for root in dict.fromkeys(roots):
        paths = {profile.path for profile in root.agents.usable.values()}
        profiles = [member.profile for member in members if member.profile.path in paths]
        selection.preferred += profiles
        skills = wanted("skill", root, profiles, selection.warnings)
        templates = wanted("template", root, profiles, selection.warnings)
        _add_extras(selection, [*skills, *templates], homes[root])
    return selection


def _everything(resolver: Resolver, homes: dict[Root, Sources], roots: list[Root]) -> Selection:
    visible = visible_profiles(roots)
    selection = Selection(resolver.members, [p for _, p in visible], _agent_homes(homes))
    for home, profile in visible:
        try:
            resolver.add(home, profile)
        except InputError as fault:
            selection.faults.append(fault)
    skills: set[str] = set()
    templates: set[str] = set()
    for root in roots:
        selection.faults += root.faults
        for shelf, seen in ((root.skills, skills), (root.templates, templates)):
            selection.faults += shelf.faults
            unseen = [shelf.usable[key] for key in sorted(shelf.usable.keys() - seen)]
            _add_extras(selection, unseen, homes[root])
            seen.update(shelf.usable, shelf.unusable)
    return selection


def _add_extras(selection: Selection, items: Iterable[Skill | Template], home: Sources) -> None:
    for item in items:
        selection.extras.append(item)
        selection.homes[item.path] = home


def _agent_homes(homes: dict[Root, Sources]) -> dict[str, Sources]:
    return {p.path: home for root, home in homes.items() for p in root.agents.usable.values()}

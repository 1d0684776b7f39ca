"""Choosing the agents of a package: every agent that its entry, or its graph, can reach."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ergo_agent import SUITE
from ergo_agent.collection import open_root
from ergo_runtime.errors import InputError
from ergo_runtime.resources.harness import DEFAULT_HARNESS
from ergo_runtime.resources.layout import Layout
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import Member, Resolver, Team, find_profile, resolve_team

from .sources import Sources

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph


@dataclass(frozen=True, slots=True)
class Agent:
    profile: Profile
    """As the package will hold it, but with the path of its source."""
    root: Root
    home: Sources


@dataclass(frozen=True, slots=True)
class Closure:
    entry: Agent
    agents: list[Agent]
    """By name, with the entry among them."""
    team: Team
    from_suite: list[str]
    warnings: list[str]
    root: Root
    """That of the agent or graph that was asked for."""
    graph: "Graph | None" = None


def find_closure(name: str, root: Path | None) -> Closure:
    suite = Root(SUITE)
    own = open_root(root) if root else _home_of(name, suite)
    _require_a_file(find_profile(name, [own])[1])
    team = resolve_team(name, [own, suite, *_external_roots()], freeze=True)
    return _closure(name, team, [own, suite], None)


def _external_roots() -> list[Root]:
    """They come last, and only tell that a name which nothing else has is an external agent's."""
    from ergo_agent.host import Host

    try:
        return [root for root in Host(trust=True).external if root.external]
    except InputError:  # the working folder's project has no other part in this build
        return []


def _require_a_file(profile: Profile) -> None:
    if profile.external:
        cause = f"'{profile.name}' is an external agent, which can't be packaged."
        raise InputError(cause, "Make it a delegate of an agent that can.", path=profile.path)


def find_graph_closure(name: str, root: Path | None) -> Closure:
    """Its nodes' agents come from `root` or else the project, and then from the default suite."""
    from ergo_agent.host import Host
    from ergo_runtime.patterns.graph import load_graph

    host = None if root else Host(trust=True)  # packaging runs nothing
    near = host.project_roots if host else [open_root(root or "")]
    graph = load_graph(name, host.roots if host else near)
    bare = Root(Path(graph.path or "").parent, Layout((), (), ()))
    own = graph.root or (near[0] if near else bare)
    roots = list(dict.fromkeys([own, *(near if own in near else ()), Root(SUITE)]))
    searched = [*roots, *_external_roots()]
    resolver, places = Resolver(searched, freeze=True), {}
    for home, profile in graph.find_agents(searched):
        _require_a_file(profile)
        places[profile.name] = resolver.add(home, profile)
    lead = Profile(name=graph.name, role="main", instructions="")
    team = Team([*resolver.members, Member(lead, places)], tuple(map(str, resolver.dropped)))
    first = next(step.agent for step in graph.plan.steps if step.name == graph.plan.start[0])
    return _closure(first, team, roots, graph)


def _closure(entry: str, team: Team, roots: list[Root], graph: "Graph | None") -> Closure:
    """The default suite is the last of the roots."""
    suite, files = roots[-1], {root: Sources(root.path) for root in roots}
    homes = {profile.path: root for root in reversed(roots) for profile in root.profiles}
    warnings = [*(str(fault) for root in roots for fault in root.faults), *team.warnings]
    agents: dict[str, Agent] = {}
    for member in team.members[:-1] if graph else team.members:
        if (source := member.profile).external:
            continue
        home = homes[source.path]
        agent = Agent(_frozen(member, home, team), home, files[home])
        agent.home.check(source.path)
        first = agents.setdefault(name_key(source.name), agent)
        if first is not agent and not alike(first.profile, agent.profile):
            mine, other = sorted((first, agent), key=lambda each: roots.index(each.root))
            whose = "the default suite's," if other.root is suite else "that in"
            raise InputError(
                f"Duplicate name: the package needs this '{source.name}' and also {whose} "
                f"{other.profile.path}.",
                "Rename this one, or copy the default agent that calls the other into your root.",
                path=mine.profile.path,
            )
        warnings += (f"{source.path}: {warning}" for warning in source.warnings)
    ordered = sorted(agents.values(), key=lambda agent: agent.profile.name)
    from_suite = [agent.profile.name for agent in ordered if agent.root is suite]
    warnings = list(dict.fromkeys(warnings))
    return Closure(agents[name_key(entry)], ordered, team, from_suite, warnings, roots[0], graph)


def alike(one: Profile, other: Profile) -> bool:
    """Equal, wherever they were read from."""
    return replace(one, path=other.path, source=other.source) == other


def _home_of(name: str, suite: Root) -> Root:
    """The user's own folders come last, so that a build depends on them only if it must."""
    from ergo_agent.host import Host

    host = Host(trust=True)  # packaging runs nothing
    try:
        return find_profile(name, [*host.project_roots, suite])[0]
    except InputError as fault:
        if fault.path:
            raise
        if not any(root.get(name) for root in host.roots):
            fix = f"{fault.fix} To search a collection's subfolders, add --root DIR."
            raise InputError(fault.cause, fix) from None
    return find_profile(name, host.roots)[0]


def _frozen(member: Member, root: Root, team: Team) -> Profile:
    profile = member.profile
    external = [name for name, at in member.delegates.items() if team.members[at].profile.external]

    def present(skill: str) -> bool:
        """Another harness's file may name a skill that is installed separately."""
        return profile.source.dialect == "ergo" or root.skills.get(skill) is not None

    return replace(
        profile,
        description=profile.description or profile.name,  # Go hosts need one
        delegates=tuple(name for name in member.delegates if name not in external),
        external_delegates=tuple(dict.fromkeys((*profile.external_delegates, *external))),
        skills=profile.skills and tuple(filter(present, profile.skills)),
        harness=DEFAULT_HARNESS if profile.harness is None else profile.harness,
    )

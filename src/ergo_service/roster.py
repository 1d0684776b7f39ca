"""The agents and graphs that a run could start."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import WeakKeyDictionary

from ergo_agent import SUITE
from ergo_agent.graphs import visible_graphs
from ergo_agent.host import Host
from ergo_agent.pinned_root import PinnedRoot
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile, Role, name_key
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import Member, Resolver, visible_profiles

from .errors import NotFound
from .hosting import PLAIN_MODEL, Hosting
from .records import Shown

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

AgentKind = Literal["agent", "graph", "external", "model"]
Source = Literal["root", "project", "user", "package", "built-in"]


class AgentInfo(Shown, kw_only=True):
    name: str
    kind: AgentKind
    """A run names a graph as `graph`, and any other as `agent`."""
    description: str
    role: Role | None
    source: Source
    package: str | None


class Offer(NamedTuple):
    info: AgentInfo
    member: Member
    """A graph's stands in for it, with its nodes' agents as delegates."""
    graph: "Graph | None" = None


class Roster:
    """Blocks as it is made: it reads every agent's file."""

    def __init__(self, hosting: Hosting) -> None:
        self.roots = [root for root in hosting.host.roots if root.trusted]
        resolver = Resolver(self.roots, freeze=False, hosted=True)
        self.members = resolver.members
        offers = [_PLAIN, *self._agents(hosting, resolver), *self._graphs(hosting, resolver)]
        self._offers = sorted(offers, key=lambda offer: order_of(offer.info))

    def offers(self, *, external: bool) -> list[Offer]:
        """By name. `external` says whether the caller may start an external agent."""
        return [offer for offer in self._offers if external or offer.info.kind != "external"]

    def find(self, name: str, kind: AgentKind | None, *, external: bool) -> Offer:
        """An agent comes before a graph of the same name."""
        key = name_key(name)
        for offer in self.offers(external=external):
            if offer.info.name.lower() == key and kind in (None, offer.info.kind):
                return offer
        raise NotFound("agent", name)

    def _agents(self, hosting: Hosting, resolver: Resolver) -> Iterator[Offer]:
        for root, profile in visible_profiles(self.roots):
            with suppress(InputError):  # `ergo check` says what is wrong with it
                member = self.members[resolver.add(root, profile)]
                hosting.runtime.tools_of(profile)
                if profile.external:
                    root.external[profile.path].environment(hosting.host.env)
                if profile.name != PLAIN_MODEL.name:
                    kind: AgentKind = "external" if profile.external else "agent"
                    yield Offer(_info(hosting.host, root, profile, kind), member)

    def _graphs(self, hosting: Hosting, resolver: Resolver) -> Iterator[Offer]:
        for root, graph in visible_graphs(self.roots):
            with suppress(InputError):
                agents = graph.find_agents(self.roots)
                for _, profile in agents:
                    hosting.runtime.tools_of(profile)
                places = {profile.name: resolver.add(home, profile) for home, profile in agents}
                lead = Profile(name=graph.name, description=graph.description, instructions="")
                yield Offer(_info(hosting.host, root, lead, "graph"), Member(lead, places), graph)


_PLAIN = Offer(
    AgentInfo(
        name=PLAIN_MODEL.name,
        kind="model",
        description="The model alone, with no tools.",
        role=None,
        source="built-in",
        package=None,
    ),
    Member(PLAIN_MODEL, {}),
)
_rosters: WeakKeyDictionary[Hosting, asyncio.Task[Roster]] = WeakKeyDictionary()


async def roster_of(hosting: Hosting) -> Roster:
    """Made once for each hosting, whose runs also read each file only once."""
    task = _rosters.get(hosting)
    if task is None or (task.done() and (task.cancelled() or task.exception())):
        task = _rosters[hosting] = asyncio.create_task(in_thread(lambda: Roster(hosting)))
    return await asyncio.shield(task)


def order_of(info: AgentInfo) -> str:
    """Unique, and so also a cursor."""
    return f"{info.name.lower()} {int(info.kind == 'graph')}"


def package_of(root: Root) -> str:
    """Of an installed root."""
    return root.package if isinstance(root, PinnedRoot) else root.path.name


def _info(host: Host, root: Root, profile: Profile, kind: AgentKind) -> AgentInfo:
    homes: dict[Source, Sequence[Root | None]] = {
        "root": [host.root],
        "project": host.project_roots,
        "package": host.installed,
    }
    source: Source = "built-in" if root.path == SUITE else "user"
    if profile.path.startswith(f"{host.project.settings}#"):
        source = "project"
    source = next((name for name, roots in homes.items() if root in roots), source)
    return AgentInfo(
        name=profile.name,
        kind=kind,
        description=profile.description,
        role=profile.role if kind == "agent" else None,
        source=source,
        package=package_of(root) if source == "package" else None,
    )

"""Who can call whom, for every agent of some roots at once, whatever faults they have."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from ergo_agent.abilities import Ability, abilities_of, in_order
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import (
    DEFAULT_TOOLS,
    EVERY_AGENT,
    MAY_DELEGATE_TO,
    Profile,
    name_key,
)
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import Resolver, find_profile


class Reach:
    """Some delegates, and all that they can do. Callers with the same wildcard share one."""

    def __init__(self, agents: Sequence["Node"]) -> None:
        self.agents = agents

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(agent.profile.name.lower() for agent in self.agents)

    @cached_property
    def chains(self) -> dict[Ability, tuple["Node", ...]]:
        """For each ability, a shortest chain of delegates to one that has it."""
        chains: dict[Ability, tuple[Node, ...]] = {}
        for agent in self.agents:
            for ability in agent.own:
                chains.setdefault(ability, (agent,))
        callers = {reach: agent for agent in reversed(self.agents) for reach in agent.reaches}
        for reach, agent in reversed(callers.items()):
            for ability, chain in reach.chains.items():
                chains.setdefault(ability, (agent, *chain))
        return chains

    @cached_property
    def changers(self) -> list[Ability]:
        return in_order(ability for ability in self.chains if ability.changes_things)


@dataclass(eq=False)
class Node:
    profile: Profile
    named: list["Node"] = field(default_factory=list)
    wildcards: list[Reach] = field(default_factory=list)
    faults: dict[str, InputError] = field(default_factory=dict)
    """By the delegate's name, why it can't be called."""

    @property
    def delegating(self) -> bool:
        return "subagent" in self.profile.all_tools and bool(MAY_DELEGATE_TO[self.profile.role])

    @cached_property
    def reaches(self) -> list[Reach]:
        named = [Reach(self.named)] if self.named else []
        return [*self.wildcards, *named] if self.delegating else []

    @cached_property
    def own(self) -> dict[Ability, None]:
        unseen = [name_key(n) for n, fault in self.faults.items() if fault.code != "role-violation"]
        unseen += [EVERY_AGENT] if EVERY_AGENT in self.profile.delegates else []
        hosts = [Ability("host-agent", name) for name in unseen if self.delegating]
        return dict.fromkeys([*abilities_of(self.profile), *hosts])

    def chain_to(self, ability: Ability) -> tuple["Node", ...]:
        chains = (reach.chains[ability] for reach in self.reaches if ability in reach.chains)
        return min(chains, key=len, default=())

    def closure(self) -> Iterator["Node"]:
        pending, seen = [self], set[Reach]()
        while pending:
            yield (node := pending.pop())
            for reach in node.reaches:
                pending += () if reach in seen else reach.agents
                seen.add(reach)


class Graph(Resolver):
    """Notes a delegate's fault on its caller, and goes on. Nothing runs, so trust plays no part."""

    def __init__(self, roots: Sequence[Root]) -> None:
        self._readable = {root: _as_trusted(root) for root in roots}
        super().__init__(list(self._readable.values()), freeze=False, hosted=True)
        self._nodes: dict[str, Node] = {}
        self._shared: dict[tuple[Root, str, str], Reach] = {}

    def node(self, root: Root, profile: Profile) -> Node:
        self.add(self._readable[root], profile)
        return self._node(profile)

    def find(self, name: str, first: Root) -> Node:
        """As a graph in that root finds its agent."""
        home, profile = find_profile(
            name, list(dict.fromkeys([self._readable[first], *self._roots]))
        )
        self.add(home, profile)
        return self._node(profile)

    def _node(self, profile: Profile) -> Node:
        if profile.path not in self._nodes:
            # Nothing limits an external agent's own process.
            tools = DEFAULT_TOOLS if profile.external else profile.tools
            self._nodes[profile.path] = Node(replace(profile, tools=tools))
        return self._nodes[profile.path]

    def _nodes_at(self, places: dict[str, int]) -> list[Node]:
        return [self._node(self.members[place].profile) for place in places.values()]

    def _named(self, caller: Profile, own_first: list[Root], name: str) -> dict[str, int]:
        node = self._node(caller)
        try:
            if found := super()._named(caller, own_first, name):
                node.named += self._nodes_at(found)
            else:
                node.faults[name] = self.dropped[-1]
        except InputError as fault:
            node.faults[name] = fault
        return {}

    def _external(self, caller: Profile, name: str) -> dict[str, int]:
        stand_in = Profile(name=name, instructions="", external="?", path=f"<external>#{name}")
        self._node(caller).named.append(self._node(stand_in))
        return {}

    def _everyone(self, caller: Profile, own_first: list[Root], wildcard: str) -> dict[str, int]:
        key = (own_first[0], caller.role, wildcard)
        if key not in self._shared:
            found = super()._everyone(caller, own_first, wildcard)
            self._shared[key] = Reach(self._nodes_at(found))
        self._node(caller).wildcards.append(self._shared[key])
        return {}


def _as_trusted(root: Root) -> Root:
    if not root.trusted:
        root = copy(root)
        root.trusted = True
    return root


def chain_text(chain: Sequence[Node]) -> str:
    return " > ".join(node.profile.name for node in chain)


def ability_text(ability: Ability) -> str:
    return f"model: {ability}" if ability.kind == "model" else str(ability)

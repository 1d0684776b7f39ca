"""A graph, seen as one more caller: it can do all that its nodes' agents can."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ergo_agent.abilities import Ability
from ergo_agent.graphs import read_graphs
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.root import Root

from .graph import Graph, Node

if TYPE_CHECKING:
    from ergo_runtime.patterns import graph as written


def graph_key(name: str) -> str:
    """No agent's name has a space."""
    return f"graph {name}"


class Procedure(Node):
    def __init__(self, graph: "written.Graph", root: Root, calls: Graph) -> None:
        name, delegates = graph_key(graph.name), tuple(graph.agents)
        super().__init__(Profile(name=name, role="main", instructions="", delegates=delegates))
        self.graph = graph
        self.agents: dict[str, Node] = {}
        """By name key, those that were found."""
        for agent in delegates:
            try:
                self.agents[name_key(agent)] = calls.find(agent, root)
            except InputError as fault:
                self.faults[agent] = fault
        self.named = list(self.agents.values())

    @property
    def delegating(self) -> bool:
        return True

    @cached_property
    def own(self) -> dict[Ability, None]:
        shared = [Ability("tool", f"shared {name}") for name in self.graph.plan.share]
        return dict.fromkeys([*shared, *(Ability("host-agent", name_key(n)) for n in self.faults)])


def procedures(root: Root, calls: Graph) -> dict[str, Procedure]:
    graphs = read_graphs(root).usable
    return {graph_key(key): Procedure(graph, root, calls) for key, graph in graphs.items()}


def recast(old: Procedure, new: Procedure) -> Sequence[tuple[str, str, str]]:
    """Each node that has another agent now, with the name keys of the old and the new."""
    before = {node.name.lower(): name_key(node.agent_name) for node in old.graph.nodes}
    return [
        (node.name, was, now)
        for node in new.graph.nodes
        if (was := before.get(node.name.lower())) and was != (now := name_key(node.agent_name))
    ]

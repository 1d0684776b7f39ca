"""A graph as its author writes it. The keys of a YAML file are these fields."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from ...errors import InputError
from ...programs import Program
from ...resources.profile import Profile, name_key
from ...resources.root import Root
from ...resources.team import find_profile
from .plan import Plan
from .templates import references

Names = str | Sequence[str]
Routes = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Node:
    """One agent's turn.

    Args:
        input: Its task, with `{{input}}`, `{{prev}}`, `{{visit}}`, `{{NODE}}` or `{{NODE.FIELD}}`.
        output: A type or a JSON Schema that its answer is held to.
        next: Nodes to run side by side, or routes such as `{"when": {"ok": True}, "to": "end"}`,
            of which the first that holds is taken.
        also: Routes of which each that holds is taken, besides `next`.
        on_error: Where to go if the agent gives no answer.
        max_visits: How often it may run. Every cycle needs a node with this.
        on_limit: Where to go in place of one visit too many. Without it the graph fails.
        seat: Its name on the message bus, if not the node's. Nodes may share one.
    """

    name: str
    agent: str | Profile
    input: str = "{{prev}}"
    _: KW_ONLY
    output: Any = None
    next: Routes = ()
    also: Routes = ()
    on_error: Names = ()
    max_visits: int | None = None
    on_limit: Names = ()
    seat: str = ""
    line: int | None = field(default=None, compare=False, repr=False)
    lines: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)
    """Of its keys."""

    @property
    def agent_name(self) -> str:
        return self.agent.name if isinstance(self.agent, Profile) else self.agent


@dataclass(frozen=True)
class Graph:
    """Give this to `Runtime.start` in place of an agent. A bad one raises `InputError` here.

    Args:
        start: The nodes to begin with; by default the first.
        result: A template for the run's answer; by default what the last nodes gave.
        share: `memory`, `messages` or both: the tools that every node gets.
        root: Where its agents' names resolve first.
    """

    nodes: Sequence[Node]
    _: KW_ONLY
    name: str = "graph"
    description: str = ""
    start: Names = ()
    result: str = "{{prev}}"
    share: Names = ()
    root: Root | None = field(default=None, compare=False, repr=False)
    path: str | None = field(default=None, compare=False)
    lines: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)
    plan: Plan = field(init=False, compare=False, repr=False)
    """The same in one spelling, with a step for each node."""

    def __post_init__(self) -> None:
        from .checking import plan_of

        object.__setattr__(self, "nodes", tuple(self.nodes))
        object.__setattr__(self, "plan", plan_of(self))

    @property
    def agents(self) -> list[str]:
        """The names of its nodes' agents, each once."""
        return list({name_key(node.agent_name): node.agent_name for node in self.nodes}.values())

    def find_agents(self, roots: Sequence[Root]) -> list[tuple[Root, Profile]]:
        """Those that it names, as a run finds them. Raises with the node that names a bad one."""
        own_first, found = [*filter(None, [self.root]), *roots], []
        for name in self.agents:
            try:
                found.append(find_profile(name, own_first))
            except InputError as fault:
                raise self._blame(name, fault) from None
        return found

    def as_program(self) -> Program:
        return self._program

    def fault(self, node: Node | None, key: str, cause: str, fix: str = "") -> InputError:
        """An error at this key of a node, or of the graph itself."""
        line = node.lines.get(key, node.line) if node else self.lines.get(key)
        cause = f"Node '{node.name}': {cause}" if node else cause
        path = self.path or f"<graph {self.name}>"
        return InputError(cause, fix, path=path, line=line, code="bad-graph")

    @cached_property
    def _program(self) -> Program:
        in_code = {id(n.agent): n.agent for n in self.nodes if isinstance(n.agent, Profile)}
        defined = {name_key(profile.name) for profile in in_code.values()}
        named = [name for name in self.agents if name_key(name) not in defined]
        agents: list[str | Profile] = [*in_code.values(), *named]
        needs_prompt = any(
            name == "input" or (name == "prev" and step.name in self.plan.start)
            for step in self.plan.steps
            for name, _ in references(step.input)
        )
        arguments = {"plan": self.plan}
        return Program("graph", agents, arguments, self.name, self.root, needs_prompt, self._blame)

    def _blame(self, agent: str, fault: InputError) -> InputError:
        node = next(n for n in self.nodes if name_key(n.agent_name) == name_key(agent))
        return self.fault(node, "agent", str(fault))

"""What a root's agents can do, for someone who is about to trust them."""

from collections.abc import Sequence
from functools import cache

from ergo_agent.abilities import RUNS_MODEL, WRITERS, Ability, beyond, in_order, listed, model_of
from ergo_runtime.resources.profile import EVERY_AGENT, OWN_ROOT
from ergo_runtime.resources.root import Root
from ergo_runtime.tools.listing import counted

from ..checking.hidden import plain_line
from .graph import Graph, Node, ability_text, chain_text
from .procedures import Procedure, procedures

_TOOLS_LISTED = 14
_WILDCARDS = {EVERY_AGENT: "any agent of the host", OWN_ROOT: "any agent here"}


def describe(root: Root, others: Sequence[Root] = ()) -> list[str]:
    """A count, then a line for each agent and graph. Those with the same powers share one."""
    graph = Graph([root, *others])
    nodes = [graph.node(root, profile) for profile in root.profiles]
    ordered = cache(lambda reach: in_order(reach.chains))
    alike: dict[str, list[str]] = {}
    for node in (*nodes, *procedures(root, graph).values()):
        reached = [ability for reach in node.reaches for ability in ordered(reach)]
        alike.setdefault(_powers(node, reached), []).append(node.profile.name)
    lines = [f"  {', '.join(names)}: {powers}" for powers, names in alike.items()]
    return [_count(nodes), *map(plain_line, lines)]


def _count(nodes: list[Node]) -> str:
    changers = cache(lambda reach: {ability.name for ability in reach.changers})
    tools = [set(node.profile.grants).union(*map(changers, node.reaches)) for node in nodes]
    shells = sum("bash" in names for names in tools)
    writers = sum(not names.isdisjoint(WRITERS) for names in tools)
    return (
        f"{counted(len(nodes), 'agent')}, {shells:,} with a shell and "
        f"{writers:,} with edit or write (their own or a delegate's){':' if nodes else '.'}"
    )


def _powers(node: Node, reached: list[Ability]) -> str:
    profile = node.profile
    tools = in_order(ability for ability in node.own if ability.kind == "tool")
    is_graph = isinstance(node, Procedure)
    parts = [listed(tools, _TOOLS_LISTED) or "no tools"] if tools or not is_graph else []
    if (model := model_of(profile)).name != RUNS_MODEL:
        parts.append(f"model: {model}")
    if node.delegating and profile.delegates:
        names = [
            f"{name} (not found)" if name in node.faults else _WILDCARDS.get(name, name)
            for name in profile.delegates
        ]
        parts.append(f"{'runs' if is_graph else 'calls'} {listed(names)}")
    if external := [each.profile.name for each in node.named if each.profile.external]:
        parts.append(f"starts external agents, which are outside the gate: {listed(external)}")
    usual = Ability("model", RUNS_MODEL)
    if more := in_order(beyond(dict.fromkeys(reached), {*node.own, usual})):
        shown = [
            f"{ability} ({chain_text(node.chain_to(ability))})"
            if ability.changes_things
            else ability_text(ability)
            for ability in more
        ]
        parts.append(f"through them {listed(shown)}")
    return "; ".join(parts)

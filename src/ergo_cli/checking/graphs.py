"""Faults in graphs."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ergo_agent.graphs import graph_paths, read_graphs, signs_of_a_graph
from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.root import Root

from ..capabilities.graph import Graph
from .finding import Finding, of_fault

if TYPE_CHECKING:
    from ergo_runtime.resources.document import Node


def graph_findings(root: Root, calls: Graph, pinned: Set[str]) -> Iterator[Finding]:
    faults = {fault.path: fault for fault in read_graphs(root).faults}
    for path in graph_paths(root.path):
        yield from _file_findings(path, faults.get(str(path)), root, calls, pinned)


def loose_findings(path: Path, roots: Sequence[Root], pinned: Set[str]) -> list[Finding]:
    """Of a file that is in no root's graphs/."""
    from ergo_runtime.patterns.graph import load_graph

    fault = None
    try:
        load_graph(path)
    except InputError as error:
        fault = error
    return list(_file_findings(path, fault, roots[0], Graph(roots), pinned))


def _file_findings(
    path: Path, fault: InputError | None, root: Root, calls: Graph, pinned: Set[str]
) -> Iterator[Finding]:
    from ergo_runtime.patterns.graph.faults import every_fault

    if fault and not any(signs_of_a_graph(path)):
        message, fix = "It has no nodes, so it is no graph.", "Add 'nodes:', or move it."
        yield Finding("warning", "not-a-graph", str(path), 1, message, fix)
        return
    yield from (of_fault(each, "bad-graph") for each in (every_fault(fault) if fault else ()))

    @cache
    def trouble(agent: str) -> tuple[str, str, tuple[str, ...]] | None:
        try:
            calls.find(agent, root)
        except InputError as why:
            if why.path:
                cause = f"The agent '{agent}' doesn't load: {why.cause}"
                return cause, f"Mend {why.path}.", (why.path,)
            hint = why.fix.partition("? ")[0] + "? " if why.fix.startswith("Did you") else ""
            fix = f"{hint or did_you_mean(agent, pinned)}Add it to agents/, or name another."
            return None if name_key(agent) in pinned else (why.cause, fix, ())
        return None

    for node, agent, line in _agents_named(path):
        if found := trouble(agent):
            message = f"Node '{node}': {found[0]}"
            yield Finding("error", "missing-agent", str(path), line, message, *found[1:])


def _agents_named(path: Path) -> Iterator[tuple[str, str, int]]:
    """From the YAML itself, so that a graph's other faults don't hide a missing agent."""
    from ergo_runtime.patterns.graph.loading import read_yaml

    def under(parent: "Node", wanted: str | None = None) -> Iterator["Node"]:
        if isinstance(keys := parent.content, dict):
            yield from (value for key, value in keys.items() if wanted in (None, key.lower()))

    with suppress(InputError):
        for node in (node for nodes in under(read_yaml(path), "nodes") for node in under(nodes)):
            for agent in under(node, "agent"):
                if agent.content and isinstance(agent.content, str):
                    yield node.key, agent.content, agent.line

"""What `ergo list` and `ergo show` say of graphs."""

from collections.abc import Sequence, Set
from typing import TYPE_CHECKING

from ergo_agent.graphs import graph_paths, is_graph_path, visible_graphs
from ergo_agent.views.wording import one_line
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.root import Root

from ..output import note, say, say_json

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph


def graph_rows(roots: Sequence[Root], untrusted: Set[Root]) -> list[dict[str, object]]:
    return [_facts(graph, root not in untrusted) for root, graph in visible_graphs(roots)]


def names_a_graph(name: str, roots: Sequence[Root]) -> bool:
    """An agent of that name comes first."""
    paths = (path for root in roots for path in graph_paths(root.path))
    path = next((path for path in paths if name_key(path.stem) == name_key(name)), None)
    if not (path or is_graph_path(name)):
        return False
    is_agent = any(root.get(name) for root in roots)
    if is_agent and path:
        note(f"note: This is the agent. For the graph of this name, give its file: {path}")
    return not is_agent


def show_graph(
    name: str, roots: Sequence[Root], untrusted: Set[Root], form: str, *, drawing: bool
) -> None:
    """`form` is text, mermaid or json."""
    from ergo_runtime.patterns.graph import load_graph

    from ..graph_view import graph_json, graph_lines, graph_mermaid

    graph, warnings = load_graph(name, roots), []
    trusted = graph.root not in untrusted
    try:
        graph.find_agents(roots)
    except InputError as fault:
        warnings.append(str(fault))
    if form == "json":
        say_json(_facts(graph, trusted) | graph_json(graph) | {"warnings": warnings})
        return
    for warning in warnings:
        note(f"warning: {warning}")
    rows = {
        "File": f"{graph.path}{'' if trusted else ' (not trusted)'}",
        "Agents": ", ".join(graph.agents),
        "Shares": ", ".join(graph.plan.share),
        "Result": graph.plan.result,
    }
    if not drawing:
        say(f"{graph.name}: {one_line(graph.description, 2000) or 'A graph.'}\n")
        say("".join(f"{key:10} {one_line(text, 100_000)}\n" for key, text in rows.items() if text))
    say(graph_mermaid(graph) if form == "mermaid" else "\n".join(graph_lines(graph)))


def _facts(graph: "Graph", trusted: bool) -> dict[str, object]:
    return {
        "name": graph.name,
        "description": graph.description,
        "agents": graph.agents,
        "path": graph.path,
        "trusted": trusted,
    }

"""A graph's nodes and routes, for a terminal, for Mermaid or as JSON."""

from ergo_agent.views.routes import joins_in, ways_from
from ergo_runtime.patterns.graph import Graph
from ergo_runtime.patterns.graph.plan import Step

from .checking.hidden import plain_line
from .tree_view import mermaid_label


def _title(step: Step, joined: list[str]) -> str:
    facts = [
        f"joins {', '.join(joined)}" if joined else "",
        f"at most {step.max_visits} visit{'s' * (step.max_visits != 1)}" if step.max_visits else "",
        f"as {step.seat}" if step.seat else "",
    ]
    return "; ".join([f"{step.name} ({step.agent})", *filter(None, facts)])


def graph_lines(graph: Graph) -> list[str]:
    joins, lines = joins_in(graph), [f"start → {' + '.join(graph.plan.start)}"]
    for step in graph.plan.steps:
        lines.append(_title(step, joins.get(step.name, [])))
        ways = list(ways_from(step))
        for number, way in enumerate(ways, 1):
            text = f"{way.label} → {' + '.join(way.to) or 'end'}".lstrip()
            lines.append(f"{'└──' if number == len(ways) else '├──'} {text}")
    return list(map(plain_line, lines))


def graph_mermaid(graph: Graph) -> str:
    """A join is a hexagon, and the ways for errors and limits are dotted."""
    steps, joins = graph.plan.steps, joins_in(graph)
    ids = {step.name: f"n{number}" for number, step in enumerate(steps)}
    lines = ["flowchart TD", '  first(["start"])', '  last(["end"])']
    for step in steps:
        title = f'"{mermaid_label(_title(step, joins.get(step.name, [])))}"'
        lines.append(f"  {ids[step.name]}" + ("{{%s}}" if step.name in joins else "[%s]") % title)
    lines += (f"  first --> {ids[name]}" for name in graph.plan.start)
    for step in steps:
        for way in ways_from(step):
            arrow = "-.->" if way.kind.startswith("on_") else "-->"
            arrow += f'|"{mermaid_label(plain_line(way.label))}"|' if way.label else ""
            targets = [ids[name] for name in way.to] or ["last"]
            lines += (f"  {ids[step.name]} {arrow} {target}" for target in targets)
    return "\n".join(lines)


def graph_json(graph: Graph) -> dict[str, object]:
    joins = joins_in(graph)
    nodes = [
        {
            "name": step.name,
            "agent": step.agent,
            "input": step.input,
            "output": step.output and step.output.schema,
            "maxVisits": step.max_visits,
            "seat": step.seat or None,
            "joins": joins.get(step.name, []),
            "routes": [way._asdict() for way in ways_from(step)],
        }
        for step in graph.plan.steps
    ]
    plan = graph.plan
    return {"start": plan.start, "result": plan.result, "share": plan.share, "nodes": nodes}

"""A graph's nodes and routes, for a terminal, for Mermaid or as JSON."""

from collections.abc import Iterator
from typing import NamedTuple

from ergo_runtime.patterns.graph import Graph
from ergo_runtime.patterns.graph.flow import Flow
from ergo_runtime.patterns.graph.plan import Route, Step
from ergo_runtime.text import json_text

from .checking.hidden import plain_line
from .tree_view import mermaid_label

_SIGNS = {"eq": "=", "ne": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class _Way(NamedTuple):
    kind: str
    """The key that it is written under."""
    label: str
    to: tuple[str, ...]
    """Empty at an end."""


def _ways(step: Step) -> Iterator[_Way]:
    for number, route in enumerate(step.routes):
        words = ["else" * bool(number), _condition(route)]
        yield _Way("next", " ".join(filter(None, words)), route.to)
    if not step.routes and all(route.when for route in step.also):
        yield _Way("next", "else" * bool(step.also), ())
    for route in step.also:
        yield _Way("also", f"also {_condition(route)}".rstrip(), route.to)
    if step.on_error:
        yield _Way("on_error", "on error", step.on_error)
    if step.on_limit is not None:
        yield _Way("on_limit", "at its limit", step.on_limit)


def _condition(route: Route) -> str:
    tests = (
        f"{'.'.join(field) or 'result'} {_SIGNS.get(operator, operator)} {json_text(value)}"
        for field, operator, value in ((t.field, t.operator, t.value) for t in route.when)
    )
    return f"if {' and '.join(tests)}" if route.when else ""


def _joins(graph: Graph) -> dict[str, list[str]]:
    """The nodes where paths meet, with those that lead there. A loop's way back is no such path."""
    back, sources = Flow(graph.plan).back, dict[str, list[str]]()
    for step in graph.plan.steps:
        for name in step.targets:
            if (step.name, name) not in back:
                sources.setdefault(name, []).append(step.name)
    return {name: before for name, before in sources.items() if before[1:]}


def _title(step: Step, joined: list[str]) -> str:
    facts = [
        f"joins {', '.join(joined)}" if joined else "",
        f"at most {step.max_visits} visit{'s' * (step.max_visits != 1)}" if step.max_visits else "",
        f"as {step.seat}" if step.seat else "",
    ]
    return "; ".join([f"{step.name} ({step.agent})", *filter(None, facts)])


def graph_lines(graph: Graph) -> list[str]:
    joins, lines = _joins(graph), [f"start → {' + '.join(graph.plan.start)}"]
    for step in graph.plan.steps:
        lines.append(_title(step, joins.get(step.name, [])))
        ways = list(_ways(step))
        for number, way in enumerate(ways, 1):
            text = f"{way.label} → {' + '.join(way.to) or 'end'}".lstrip()
            lines.append(f"{'└──' if number == len(ways) else '├──'} {text}")
    return list(map(plain_line, lines))


def graph_mermaid(graph: Graph) -> str:
    """A join is a hexagon, and the ways for errors and limits are dotted."""
    steps, joins = graph.plan.steps, _joins(graph)
    ids = {step.name: f"n{number}" for number, step in enumerate(steps)}
    lines = ["flowchart TD", '  first(["start"])', '  last(["end"])']
    for step in steps:
        title = f'"{mermaid_label(_title(step, joins.get(step.name, [])))}"'
        lines.append(f"  {ids[step.name]}" + ("{{%s}}" if step.name in joins else "[%s]") % title)
    lines += (f"  first --> {ids[name]}" for name in graph.plan.start)
    for step in steps:
        for way in _ways(step):
            arrow = "-.->" if way.kind.startswith("on_") else "-->"
            arrow += f'|"{mermaid_label(plain_line(way.label))}"|' if way.label else ""
            targets = [ids[name] for name in way.to] or ["last"]
            lines += (f"  {ids[step.name]} {arrow} {target}" for target in targets)
    return "\n".join(lines)


def graph_json(graph: Graph) -> dict[str, object]:
    joins = _joins(graph)
    nodes = [
        {
            "name": step.name,
            "agent": step.agent,
            "input": step.input,
            "output": step.output and step.output.schema,
            "maxVisits": step.max_visits,
            "seat": step.seat or None,
            "joins": joins.get(step.name, []),
            "routes": [way._asdict() for way in _ways(step)],
        }
        for step in graph.plan.steps
    ]
    plan = graph.plan
    return {"start": plan.start, "result": plan.result, "share": plan.share, "nodes": nodes}

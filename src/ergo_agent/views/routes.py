"""The ways from each node of a graph to the next."""

from collections.abc import Iterator
from typing import NamedTuple

from ergo_runtime.patterns.graph import Graph
from ergo_runtime.patterns.graph.flow import Flow
from ergo_runtime.patterns.graph.plan import Route, Step
from ergo_runtime.text import json_text

_SIGNS = {"eq": "=", "ne": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class Way(NamedTuple):
    kind: str
    """The key that it is written under."""
    label: str
    to: tuple[str, ...]
    """Empty at an end."""


def ways_from(step: Step) -> Iterator[Way]:
    for number, route in enumerate(step.routes):
        words = ["else" * bool(number), _condition(route)]
        yield Way("next", " ".join(filter(None, words)), route.to)
    if not step.routes and all(route.when for route in step.also):
        yield Way("next", "else" * bool(step.also), ())
    for route in step.also:
        yield Way("also", f"also {_condition(route)}".rstrip(), route.to)
    if step.on_error:
        yield Way("on_error", "on error", step.on_error)
    if step.on_limit is not None:
        yield Way("on_limit", "at its limit", step.on_limit)


def _condition(route: Route) -> str:
    tests = (
        f"{'.'.join(t.field) or 'result'} {_SIGNS.get(t.operator, t.operator)} {json_text(t.value)}"
        for t in route.when
    )
    return f"if {' and '.join(tests)}" if route.when else ""


def joins_in(graph: Graph) -> dict[str, list[str]]:
    """The nodes where paths meet, with those that lead there. A loop's way back is no such path."""
    back, sources = Flow(graph.plan).back, dict[str, list[str]]()
    for step in graph.plan.steps:
        for name in step.targets:
            if (step.name, name) not in back:
                sources.setdefault(name, []).append(step.name)
    return {name: before for name, before in sources.items() if before[1:]}

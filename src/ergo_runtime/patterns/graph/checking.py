"""From a graph as it was written to its plan, or to its faults with their places."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...errors import InputError, did_you_mean
from ...programs import Output
from ...resources.profile import Profile, is_name
from ...text import excerpt, well_formed
from .conditions import Schema, field_forms, tests_of
from .definition import Graph, Node
from .faults import Faults
from .flow import MAX_LOOP_DEPTH, Flow, TooDeep, components, walk
from .plan import Plan, Route, Step, Test
from .sharing import check_seat, shared_tools
from .templates import references

MAX_NODES = 10_000
MAX_VISITS = 10_000
END = "end"

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")
_GIVEN = ("input", "prev", "visit")
_WAYS = ("start", "next", "also", "on_error", "on_limit", "max_visits")


def plan_of(graph: Graph) -> Plan:
    return _Checker(graph).plan()


class _Checker:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._nodes: dict[str, Node] = {}
        """By name in lower case."""
        self._faults = Faults()
        self._failed: set[tuple[str, str]] = set()
        """Nodes' keys that have a fault. What follows from one is not reported as another."""

    def plan(self) -> Plan:
        graph = self._graph
        self._name_nodes()
        steps = {node.name.lower(): self._step(node) for node in graph.nodes}
        start: tuple[str, ...] = ()
        share: tuple[str, ...] = ()
        with self._at(None, "start"):
            start = self._targets(graph.start) or (graph.nodes[0].name,)
        with self._at(None, "share"):
            share = tuple(sorted({name.lower() for name in _names(graph.share)}))
            shared_tools(share)
        with self._at(None, "result"):
            self._check_template(_text(graph.result, "result"), steps)
        plan = Plan(tuple(steps.values()), start, well_formed(str(graph.result)), share)
        known, routed = len(self._faults), not any(key in _WAYS for _, key in self._failed)
        if routed:
            self._check_reached(plan)
            self._check_bounded(plan)
        if routed and known == len(self._faults):
            self._check_inputs(plan, steps)
        else:
            for step in plan.steps:
                with self._at(self._node(step.name), "input"):
                    self._check_template(step.input, steps)
        self._faults.raise_any()
        return plan

    @contextmanager
    def _at(self, node: Node | None, key: str, line: int | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.path:
                raise
            fault = self._graph.fault(node, key, error.cause, error.fix)
            place: Any = {"path": fault.path, "line": line or fault.line, "code": fault.code}
            self._failed.add((node.name.lower() if node else "", key))
            self._faults.add(InputError(fault.cause, fault.fix, **place))

    def _name_nodes(self) -> None:
        graph = self._graph
        if not (isinstance(graph.name, str) and is_name(graph.name)):
            fix = "Use letters, digits, '.', '_' and '-'."
            raise graph.fault(None, "name", f"{graph.name!r} can't be a graph's name.", fix)
        if not 0 < len(graph.nodes) <= MAX_NODES:
            cause = f"It has {len(graph.nodes):,} nodes."
            raise graph.fault(None, "nodes", cause, f"Give it from 1 to {MAX_NODES:,}.")
        for node in graph.nodes:
            if not isinstance(node, Node):
                raise graph.fault(None, "nodes", f"{node!r} is not a Node.", "Give a list of them.")
            key = node.name.lower() if isinstance(node.name, str) else ""
            if not _NAME.fullmatch(key) or key in (*_GIVEN, END):
                fix = "Use up to 64 letters, digits, '_' and '-'; not input, prev, visit or end."
                raise graph.fault(node, "", "This can't be a node's name.", fix)
            if key in self._nodes:
                raise graph.fault(node, "", "Two nodes have this name.", "Rename one of them.")
            self._nodes[key] = node

    def _step(self, node: Node) -> Step:
        text, output, on_limit, seat = "", None, None, ""
        on_error: tuple[str, ...] = ()
        with self._at(node, "agent"):
            if not (isinstance(node.agent, (str, Profile)) and node.agent_name):
                raise InputError("It has no agent.", "Add 'agent: NAME'.")
        with self._at(node, "input"):
            text = _text(node.input, "input")
        with self._at(node, "output"):
            output = Output.of(node.output)
        with self._at(node, "on_error"):
            on_error = self._targets(node.on_error)
        with self._at(node, "max_visits"):
            visits = node.max_visits
            if visits is not None and not (type(visits) is int and 0 < visits <= MAX_VISITS):
                fix = f"Give a whole number from 1 to {MAX_VISITS:,}."
                raise InputError(f"max_visits is {visits!r}.", fix)
        with self._at(node, "on_limit"):
            on_limit = self._targets(node.on_limit, may_end=True) if node.on_limit else None
            if node.on_limit and not visits:
                raise InputError("It has no limit to reach.", "Add max_visits.")
        with self._at(node, "seat"):
            seat = check_seat(node.seat) if node.seat else ""
        schema = output.schema if output else None
        routes, also = (self._routes(node, key, schema) for key in ("next", "also"))
        ways = (routes, also, on_error, on_limit)
        return Step(node.name, node.agent_name, text, *ways, visits, output, seat)

    def _routes(self, node: Node, key: str, schema: Schema | None) -> tuple[Route, ...]:
        given = getattr(node, key)
        items = given if isinstance(given, (list, tuple)) else [given]
        if not any(isinstance(item, Mapping) for item in items):
            with self._at(node, key):
                return (Route(self._targets(given, may_end=True)),) if given else ()
            return ()
        routes: list[Route] = []
        for item in items:
            with self._at(node, key, getattr(item, "line", None)):
                if key == "next" and routes and not routes[-1].when:
                    fix = "Put the route without 'when' last."
                    raise InputError("This route can never be taken.", fix)
                routes.append(self._route(node, item, schema))
        return tuple(routes)

    def _route(self, node: Node, item: Any, schema: Schema | None) -> Route:
        if not isinstance(item, Mapping):
            raise InputError(f"'{item}' stands among routes.", f"Write 'to: {item}'.")
        if unknown := [key for key in item if key not in ("when", "to")]:
            raise InputError(f"A route has no key '{unknown[0]}'.", "Its keys are: when, to.")
        if not item.get("to"):
            raise InputError("A route leads nowhere.", "Add 'to: NODE', or 'to: end'.")
        to = self._targets(item["to"], may_end=True)
        if "when" in item and (node.name.lower(), "output") in self._failed:
            return Route(to, (Test((), "eq", None),))
        return Route(to, tests_of(item["when"], schema) if "when" in item else ())

    def _targets(self, given: Any, *, may_end: bool = False) -> tuple[str, ...]:
        names = _names(given)
        if may_end and [name.lower() for name in names] == [END]:
            return ()
        return tuple(dict.fromkeys(self._node(name).name for name in names))

    def _node(self, name: str) -> Node:
        if node := self._nodes.get(name.lower()):
            return node
        if name.lower() == END:
            raise InputError("'end' can't stand here.", "Name only nodes.")
        names = excerpt(", ".join(node.name for node in self._nodes.values()), 300)
        fix = f"{did_you_mean(name, self._nodes)}The nodes are: {names}."
        raise InputError(f"There is no node '{name}'.", fix)

    def _check_reached(self, plan: Plan) -> None:
        edges, seen = {step.name: step.targets for step in plan.steps}, set[str]()
        reached = {name for first in plan.start for name in walk(first, edges, seen)}
        for node in self._graph.nodes:
            if node.name not in reached:
                fix = "Name it in another node's 'next', or in 'start'."
                self._faults.add(self._graph.fault(node, "", "Nothing leads to it.", fix))

    def _check_bounded(self, plan: Plan) -> None:
        """Past its bound a node still leads to its `on_limit`, any number of times."""
        edges = {s.name: (s.on_limit or ()) if s.max_visits else s.targets for s in plan.steps}
        for cycle in map(set, components(edges)):
            if len(cycle) > 1 or any(name in edges[name] for name in cycle):
                nodes = [node for node in self._graph.nodes if node.name in cycle]
                names = excerpt(", ".join(node.name for node in nodes), 300)
                fix = "Give max_visits to one of them, with no on_limit that leads back in."
                cause = f"The cycle of {names} has no bound."
                self._faults.add(self._graph.fault(nodes[0], "", cause, fix))

    def _check_inputs(self, plan: Plan, steps: dict[str, Step]) -> None:
        try:
            flow = Flow(plan)
        except TooDeep as error:
            cause = f"Loops are nested more than {MAX_LOOP_DEPTH} deep here."
            raise self._graph.fault(self._node(error.node), "", cause, "Flatten them.") from None
        before = dict.fromkeys(flow.parts, 0)  # a bit for each node that may have run
        for part in flow.parts:
            with_own = before[part] | sum(1 << flow.order[name] for name in part.nodes)
            for later in part.after:
                before[later] |= with_own
            earlier = with_own if part.body else before[part]
            for name in part.nodes:
                with self._at(self._node(name), "input"):
                    for read in self._check_template(steps[name.lower()].input, steps):
                        if not earlier >> flow.order[read] & 1:
                            fix = f"Lead from '{read}' to this node, or read another."
                            raise InputError(f"It reads '{read}', which can't have run.", fix)

    def _check_template(self, template: str, steps: dict[str, Step]) -> list[str]:
        """The nodes that it reads."""
        try:
            found = list(references(template))
        except ValueError as error:
            fix = "Write {{NODE}} or {{NODE.FIELD}}, or \\{{ for the braces themselves."
            raise InputError(f"'{error}' is not a reference.", fix) from None
        read = []
        for name, fields in found:
            if name not in _GIVEN:
                read.append(self._node(name).name)
            if fields and (name, "output") not in self._failed:
                if name in _GIVEN or not (output := steps[name].output):
                    fix = "Name a node that has an 'output'."
                    raise InputError(f"'{name}' is text, and has no field '{fields[0]}'.", fix)
                field_forms(output.schema, fields)
        return read


def _names(given: Any) -> list[str]:
    """From a list or a comma string."""
    items = given if isinstance(given, (list, tuple)) else [given or ""]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{excerpt(repr(given), 80)} is not a list of names.", "Write 'a, b'.")
    return [name for item in items for name in map(str.strip, item.split(",")) if name]


def _text(given: Any, key: str) -> str:
    if not (isinstance(given, str) and given.strip()):
        raise InputError(f"'{key}' must be text.", "Write some, in quotes.")
    return well_formed(str(given))

"""The `graph` tool. It keeps no state: run again, it finds its finished steps in the log."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ...programs import answer, failure
from ...text import json_text
from ...tools.context import Task, ToolContext
from ...tools.contract import Reply, tool
from .conditions import field_value, holds
from .flow import Flow, Part
from .plan import Plan, Route, Step
from .sharing import Message, seated, sent_in, shared_tools
from .templates import fill, references


@dataclass(slots=True, eq=False)
class Visit:
    """What one run of a node gave."""

    step: Step
    number: int
    depth: int
    """The length of the path that led to it. Unlike a clock, it is the same in every replay."""
    text: str
    failed: bool = False


View = dict[str, Visit]
"""The latest visits that are sure to be over at some point, by node name in lower case."""


@tool(tier="read_only")
async def graph(context: ToolContext, prompt: str, plan: Plan) -> Reply:
    """Run a graph."""
    return await _Walk(context, prompt, plan).run()


class _Walk:
    def __init__(self, context: ToolContext, prompt: str, plan: Plan) -> None:
        self._context, self._prompt, self._plan, self._flow = context, prompt, plan, Flow(plan)
        self._steps = {step.name: step for step in plan.steps}
        self._tools = shared_tools(plan.share)
        seats = {(s.seat or s.name).lower(): s.seat or s.name for s in reversed(plan.steps)}
        self._seats = dict(sorted(seats.items())) if "messages" in plan.share else {}
        templates = {plan.result, *(step.input for step in plan.steps)}
        self._read = {name for template in templates for name, _ in references(template)}
        self._counts: dict[str, int] = defaultdict(int)
        self._arrived: dict[str, list[Visit]] = {name: [] for name in plan.start}
        """For each node that is due, the visits that led to it."""
        self._next_round: dict[Part, list[tuple[str, list[Visit]]]] = defaultdict(list)
        self._sent: list[tuple[Visit, list[Message]]] = []
        self._ends: list[Visit] = []
        self._faults: list[tuple[int, str, str, str]] = []

    async def run(self) -> Reply:
        view = await self._run_parts(self._flow.parts, {})
        if view is not None:
            return answer(self._fill(self._plan.result, self._ends, view, 1))
        self._faults.sort()
        _, _, code, text = self._faults[0]
        return failure("\n".join(cause for _, cause, _, _ in self._faults), code, text)

    async def _run_parts(self, parts: list[Part], first: View) -> View | None:
        """The view once all are over. None if one failed, which stops only what waits for it."""
        waiting: dict[Part, list[View | None]] = defaultdict(list)
        last: list[View | None] = []
        order = self._flow.order

        async def follow(ready: list[tuple[Part, View | None]]) -> None:
            due: list[tuple[Part, View]] = []
            # What runs alone needs no task, and no deeper stack.
            while ready or len(due) == 1 or (due and not self._context.parallel):
                view: View | None
                if ready:
                    part, view = ready.pop()
                    if view is not None and not self._arrived.keys().isdisjoint(part.nodes):
                        insort(due, (part, view), key=lambda each: order[each[0].nodes[0]])
                        continue
                else:
                    part, view = due.pop(0)
                    view = await (self._loop(part, view) if part.body else self._node(part, view))
                if not part.after:
                    last.append(view)
                for later in part.after:
                    waiting[later].append(view)
                    if len(waiting[later]) == later.waits:
                        ready.append((later, _merged(waiting.pop(later))))
            if due:
                await self._context.together(*(follow([each]) for each in due))

        await follow([(part, first) for part in parts if not part.waits])
        return _merged(last)

    async def _loop(self, loop: Part, view: View) -> View | None:
        while True:
            after = await self._run_parts(loop.body or [], view)
            if after is None or loop not in self._next_round:
                return after
            view = after
            for name, visits in self._next_round.pop(loop):
                self._arrived.setdefault(name, []).extend(visits)

    async def _node(self, part: Part, view: View) -> View | None:
        step = self._steps[part.nodes[0]]
        prev = self._arrived.pop(step.name)
        if self._counts[step.name] == step.max_visits:
            if step.on_limit is None:
                cause = f"reached its bound of {step.max_visits} visits."
                self._fail(step, cause, "max-visits", self._joined(prev))
                return None
            self._go(step, step.on_limit, prev)
            return view
        self._counts[step.name] = number = self._counts[step.name] + 1
        task = self._task(step, number, prev, view)
        ((_, outcome),) = await self._context.delegate([task])
        visit = Visit(step, number, max([0, *(v.depth for v in prev)]) + 1, outcome.text)
        if self._seats and (messages := sent_in(self._context, task)):
            self._sent.append((visit, messages))
        if outcome.status != "completed":
            cause = f"did not finish ({outcome.status}): {outcome.error}"
            if not step.on_error:
                self._fail(step, cause, outcome.code or "node-failed", outcome.text)
                return None
            visit.text, visit.failed = f"Node '{step.name}' {cause}", True
            self._go(step, step.on_error, [visit])
        elif (targets := _targets(step, visit.text)) is None:
            self._fail(step, "gave a result that none of its routes takes.", "no-route", visit.text)
            return None
        else:
            self._go(step, targets, [visit])
        name = step.name.lower()
        return {**view, name: visit} if self._seats or name in self._read else view

    def _task(self, step: Step, number: int, prev: list[Visit], view: View) -> Task:
        key = step.name if number == 1 else f"{step.name}#{number}"
        text = self._fill(step.input, prev, view, number)
        shape = step.output.shape() if step.output else None
        task = Task(key, step.agent, text if text.strip() else "(empty)", shape, self._tools)
        if not self._seats:
            return task
        self._sent.sort(key=lambda sent: self._rank(sent[0]))
        earlier = [
            message
            for visit, messages in self._sent
            if (latest := view.get(visit.step.name.lower())) and latest.number >= visit.number
            for message in messages
        ]
        seat = self._seats[(step.seat or step.name).lower()]
        return seated(self._context, task, seat, self._seats.values(), earlier)

    def _go(self, step: Step, targets: Sequence[str], visits: list[Visit]) -> None:
        if not targets:
            self._ends += visits
        for name in targets:
            if loop := self._flow.back.get((step.name, name)):
                self._next_round[loop].append((name, visits))
            else:
                self._arrived.setdefault(name, []).extend(visits)

    def _fail(self, step: Step, cause: str, code: str, text: str) -> None:
        self._faults.append(
            (self._flow.order[step.name], f"Node '{step.name}' {cause}", code, text)
        )

    def _fill(self, template: str, prev: list[Visit], view: View, number: int) -> str:
        if template == "{{prev}}":
            return self._joined(prev)

        def look_up(name: str, field: list[str]) -> str:
            if name == "prev":
                return self._joined(prev)
            if name in ("input", "visit"):
                return self._prompt if name == "input" else str(number)
            if (visit := view.get(name)) is None or (field and visit.failed):
                return ""
            if not (field and visit.step.output):
                return visit.text
            value = field_value(msgspec.json.decode(visit.text), field, visit.step.output.schema)
            return value if isinstance(value, str) else "" if value is None else json_text(value)

        return fill(template, look_up)

    def _joined(self, visits: list[Visit]) -> str:
        if len(visits) > 1:
            order = self._flow.order
            visits = sorted(set(visits), key=lambda v: (order[v.step.name], v.number))
        if len(visits) > 1:
            return "\n\n".join(f"## {visit.step.name}\n{visit.text}" for visit in visits)
        return visits[0].text if visits else self._prompt

    def _rank(self, visit: Visit) -> tuple[int, int, int]:
        return visit.depth, self._flow.order[visit.step.name], visit.number


def _targets(step: Step, text: str) -> Sequence[str] | None:
    """None if it has routes and none of them holds."""
    if not step.also and not (step.routes and step.routes[0].when):
        return step.routes[0].to if step.routes else ()
    result: Any = msgspec.json.decode(text) if step.output else None
    schema = step.output.schema if step.output else {}

    def taken(routes: Iterable[Route]) -> list[Route]:
        return [r for r in routes if all(holds(test, result, schema) for test in r.when)]

    if not (first := taken(step.routes)[:1]) and step.routes:
        return None
    return list(dict.fromkeys(name for route in first + taken(step.also) for name in route.to))


def _merged(views: list[View | None]) -> View | None:
    if len(views) == 1:
        return views[0]
    merged: View = {}
    for view in {id(view): view for view in views}.values():
        if view is None:
            return None
        for name, visit in view.items():
            if merged.setdefault(name, visit).number < visit.number:
                merged[name] = visit
    return merged

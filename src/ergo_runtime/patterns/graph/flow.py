"""Who waits for whom.

With each loop taken as one part, a graph has no cycles, and a part starts when all that lead to it
are over. One round of a loop is such a graph again. So no path depends on which branch is quicker.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .plan import Plan

MAX_LOOP_DEPTH = 16

Edges = Mapping[str, Sequence[str]]


class TooDeep(Exception):
    def __init__(self, node: str) -> None:
        self.node = node


@dataclass(slots=True, eq=False)
class Part:
    """A node, or a loop."""

    nodes: list[str]
    body: list["Part"] | None = None
    """Of a loop: one round."""
    after: list["Part"] = field(default_factory=list)
    waits: int = 0
    """How many parts lead to it."""


class Flow:
    def __init__(self, plan: Plan) -> None:
        edges = {step.name: step.targets for step in plan.steps}
        self.order = {name: place for place, name in enumerate(edges)}
        self._sources: dict[str, list[str]] = {name: [] for name in edges}
        for name, targets in [("", list(plan.start)), *edges.items()]:
            for target in targets:
                self._sources[target].append(name)
        self.back: dict[tuple[str, str], Part] = {}
        """For each edge that begins another round, its loop."""
        self.parts = self._parts(edges, 0)
        """Each comes before those that wait for it."""

    def _parts(self, edges: Edges, depth: int) -> list[Part]:
        parts = [Part(nodes) for nodes in components(edges)]
        home = {name: part for part in parts for name in part.nodes}
        for part in parts:
            reached = dict.fromkeys(home[to] for name in part.nodes for to in edges[name])
            if part in reached:
                del reached[part]
                part.body = self._round(part, edges, depth + 1)
            part.after = list(reached)
            for later in reached:
                later.waits += 1
        return parts

    def _round(self, loop: Part, edges: Edges, depth: int) -> list[Part]:
        if depth > MAX_LOOP_DEPTH:
            raise TooDeep(loop.nodes[0])
        inside = set(loop.nodes)
        entries = {name for name in inside if not inside.issuperset(self._sources[name])}
        inward = [(name, to) for name in loop.nodes for to in edges[name] if to in entries]
        # With several ways in, the order of writing tells a join from a return. Ways in that
        # lead to each other are peers.
        back = [
            (a, b)
            for a, b in inward
            if self.order[a] >= self.order[b] or (a in entries and a in edges[b])
        ]
        self.back.update(dict.fromkeys(back if back and len(entries) > 1 else inward, loop))
        rest = {
            name: [to for to in edges[name] if to in inside and (name, to) not in self.back]
            for name in sorted(inside, key=self.order.__getitem__)
        }
        return self._parts(rest, depth)


def components(edges: Edges) -> list[list[str]]:
    """The sets of nodes that all reach each other, those upstream first (Kosaraju)."""
    sources: dict[str, list[str]] = {name: [] for name in edges}
    for name, targets in edges.items():
        for target in targets:
            sources[target].append(name)
    seen: set[str] = set()
    finished = [done for name in reversed(list(edges)) for done in walk(name, edges, seen)]
    seen = set()
    return [list(walk(name, sources, seen)) for name in reversed(finished) if name not in seen]


def walk(start: str, edges: Edges, seen: set[str]) -> Iterator[str]:
    """The unseen nodes that it reaches, each after those below it. A long chain needs no stack."""
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(edges[start]))]
    while path:
        for target in path[-1][1]:
            if target not in seen:
                seen.add(target)
                path.append((target, iter(edges[target])))
                break
        else:
            yield path.pop()[0]

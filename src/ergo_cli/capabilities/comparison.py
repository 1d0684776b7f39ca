"""What changes between two versions of some agents, and whether any of them can do more."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import msgspec

from ergo_agent.abilities import RUNS_MODEL, Ability, beyond, in_order, listed, model_of
from ergo_agent.graphs import read_graphs
from ergo_runtime.resources.layout import find_layout
from ergo_runtime.resources.profile import MAY_DELEGATE_TO, Profile, name_key
from ergo_runtime.resources.root import Root

from ..checking.hidden import plain_line, revealed
from .graph import Graph, Node, Reach, ability_text, chain_text
from .procedures import Procedure, graph_key, procedures, recast
from .prompts import PromptChange, numbered, prompt_changes

FORMAT_VERSION = 1

Agents = dict[str, Node]


class Change(msgspec.Struct, frozen=True):
    agent: str
    kind: str
    widens: bool
    text: str
    items: Sequence[str] = ()
    """The tools, models or delegates that it is about."""
    through: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    prompts: list[PromptChange]
    unread: list[str]
    """Files that didn't load, and so were not compared."""

    @property
    def widens(self) -> bool:
        return any(change.widens for change in self.changes)

    def lines(self) -> list[str]:
        widening = sum(change.widens for change in self.changes)
        verdict = f"{widening:,} of {len(self.changes):,} changes widen what an agent can do"
        lines = [f"Capabilities: {verdict if self.changes else 'no change'}."]
        lines += (
            plain_line(f"  {'WIDENS' if change.widens else '':6}  {change.agent}: {change.text}")
            for change in self.changes
        )
        lines += (plain_line(f"Not compared: {fault}") for fault in self.unread)
        lines += [
            "",
            f"Prompts: {f'{len(self.prompts):,} changed' if self.prompts else 'no change'}.",
        ]
        for prompt in self.prompts:
            lines += ["", *revealed(prompt.diff).rstrip("\n").split("\n")]
        return lines

    def as_json(self) -> dict[str, object]:
        return {
            "version": FORMAT_VERSION,
            "widens": self.widens,
            "capabilities": msgspec.to_builtins(self.changes),
            "prompts": msgspec.to_builtins(self.prompts),
            "unread": self.unread,
        }


def compare(old: Root, new: Root, others: Sequence[Root] = ()) -> Comparison:
    """`others` are further roots in which the delegates of both may resolve."""
    return compare_roots([old], [new], others)


def compare_roots(
    old: Sequence[Root], new: Sequence[Root], others: Sequence[Root] = ()
) -> Comparison:
    """For versions that have several roots each, as a project does."""
    compared = {root.path for root in (*old, *new)}
    others = [root for root in others if root.path not in compared]
    before, after = _agents(old, others), _agents(new, others)
    judge = _Judge()
    changes = list(judge.entry(_entry(old), _entry(new), before, after))
    for key in sorted(before.keys() | after.keys()):
        if key not in after:
            kind = "graph" if isinstance(before[key], Procedure) else "agent"
            changes.append(Change(before[key].profile.name, f"{kind}-removed", False, "is removed"))
        else:
            changes += judge.agent(before.get(key), after[key])
    changes.sort(key=lambda change: not change.widens)
    unread = [
        str(fault).replace(f"{root.path}/", f"{side}/")
        for side, roots in (("old", old), ("new", new))
        for root in roots
        for kind in (root, root.skills, root.templates, read_graphs(root))
        for fault in kind.faults
    ]
    return Comparison(changes, prompt_changes(old, new), unread)


def _agents(roots: Sequence[Root], others: Sequence[Root]) -> Agents:
    graph = Graph([*roots, *others])
    found = {k: graph.node(root, p) for k, root, p in numbered(roots, lambda r: r.agents.usable)}
    return found | {key: each for key, _, each in numbered(roots, lambda r: procedures(r, graph))}


def _entry(roots: Sequence[Root]) -> str:
    if not (root := next((root for root in roots if root.entry), None)):
        return ""
    graph = find_layout(root.path).entry_graph  # which a lock file doesn't keep
    return graph_key(name_key(graph)) if graph else name_key(root.entry or "")


class _Judge:
    """Remembers what it found of a wildcard, which thousands of callers may share."""

    def __init__(self) -> None:
        self._beyond = cache(lambda reach, other: beyond(reach.chains, other.chains))
        self._without = cache(frozenset[str].difference)

    def entry(self, old: str, new: str, before: Agents, after: Agents) -> Iterator[Change]:
        if old == new:
            return
        # Where no entry is declared, a root's only agent is the one that starts.
        was, now = (
            agents.get(name) if name or len(plain) != 1 else plain[0]
            for name, agents in ((old, before), (new, after))
            for plain in [[each for each in agents.values() if not isinstance(each, Procedure)]]
        )
        widens = bool(was and now and self._exceeds(now, was))
        text = f"the entry is {new or 'not declared'}, and was {old or 'not declared'}"
        yield Change(new or old, "entry", widens, text)

    def agent(self, old: Node | None, new: Node) -> Iterator[Change]:
        name = new.profile.name
        if isinstance(old, Procedure) and isinstance(new, Procedure):
            for node, was, now in recast(old, new):
                one, other = new.agents.get(now), old.agents.get(was)
                widens = not (one and other) or self._exceeds(one, other)
                text = f"node '{node}' runs {now}, and ran {was}"
                yield Change(name, "node-agent", widens, text, [now])
        if old is None and isinstance(new, Procedure):
            own = list(map(str, new.own))
            text = f"is a new graph with {listed(own)}" if own else "is a new graph"
            yield Change(name, "graph-added", bool(own), text, own)
        elif old is None:
            usual = [Ability("model", RUNS_MODEL)]
            own = [ability_text(ability) for ability in in_order(beyond(new.own, usual))]
            text = f"is a new {new.profile.role} agent with {listed(own, 14) or 'no tools'}"
            yield Change(name, "agent-added", bool(own), text, own)
        else:
            yield from _settings(old.profile, new.profile)
            yield from self._own(name, new, old, gained=True)
            yield from self._own(name, old, new, gained=False)
            yield from self._delegated(name, old, new, gained=False)
        yield from self._delegated(name, new, old, gained=True)

    def _exceeds(self, node: Node, other: Node) -> bool:
        return bool(beyond(node.own, other.own) or self._reached(node, other))

    def _own(self, name: str, node: Node, other: Node, *, gained: bool) -> Iterator[Change]:
        more = in_order(a for a in beyond(node.own, other.own) if a.kind != "model")
        for kind, abilities in (
            ("tools", [ability for ability in more if ability.kind == "tool"]),
            ("delegates", [ability for ability in more if ability.kind != "tool"]),
        ):
            if abilities:
                change = _difference(name, kind, list(map(str, abilities)), gained)
                names = {ability.name for ability in abilities}
                if rest := in_order(a for a in other.own if a.kind == "tool" and a.name in names):
                    text = f"{change.text}; it {'had' if gained else 'has'} {listed(rest)}"
                    change = msgspec.structs.replace(change, text=text)
                yield change

    def _delegated(
        self, name: str, node: Node, other: Node | None, *, gained: bool
    ) -> Iterator[Change]:
        """What `node` has through its delegates that `other` lacks."""
        names: set[str] = set()
        for reach in node.reaches:
            rest = reach.names
            for theirs in other.reaches if other else ():
                rest = self._without(rest, theirs.names)
            names |= rest
        if names:
            yield _difference(name, "delegates", sorted(names), gained)
        by_chain: dict[tuple[Node, ...], list[str]] = {}
        for ability in in_order(self._reached(node, other)):
            by_chain.setdefault(node.chain_to(ability), []).append(ability_text(ability))
        for chain, items in by_chain.items():
            yield _difference(name, "reach", items, gained, chain)

    def _reached(self, node: Node, other: Node | None) -> list[Ability]:
        found: dict[Ability, None] = {}
        first, *rest = (other.reaches if other else []) or [_NOBODY]
        for reach in node.reaches:
            more = self._beyond(reach, first)
            for theirs in rest:
                more = beyond(more, theirs.chains)
            found.update(dict.fromkeys(more))
        return beyond(found, node.own | (other.own if other else {}))


_NOBODY = Reach([])


def _difference(
    agent: str, kind: str, items: list[str], gained: bool, chain: Sequence[Node] = ()
) -> Change:
    verbs = ("can no longer call", "can now call") if kind == "delegates" else ("loses", "gains")
    text = f"{verbs[gained]} {listed(items, 14)}"
    text += f" through {chain_text(chain)}" if chain else ""
    through = [node.profile.name for node in chain]
    return Change(agent, f"{kind}-{'gained' if gained else 'lost'}", gained, text, items, through)


def _settings(old: Profile, new: Profile) -> Iterator[Change]:
    promoted = len(MAY_DELEGATE_TO[new.role]) > len(MAY_DELEGATE_TO[old.role])
    kept = _lowered(old.all_tools) & _lowered(new.all_tools)
    optional = [_names(kept & _lowered(each.optional_tools)) for each in (old, new)]
    for kind, widens, was, now in (
        ("role", promoted, old.role, new.role),
        # Any other model is another place for the data to go.
        ("model", True, model_of(old).name, model_of(new).name),
        ("thinking-level", False, old.thinking_level, new.thinking_level),
        ("optional-tools", False, optional[0], optional[1]),
        ("skills", False, _names(old.skills), _names(new.skills)),
        ("templates", False, _names(old.templates), _names(new.templates)),
    ):
        if was != now:
            text = f"{kind} changes from {was or 'unset'} to {now or 'unset'}"
            yield Change(new.name, kind, widens, text)


def _lowered(names: Collection[str]) -> set[str]:
    return {name.lower() for name in names}


def _names(names: Collection[str] | None) -> str | None:
    return None if names is None else ", ".join(sorted(_lowered(names))) or "none"

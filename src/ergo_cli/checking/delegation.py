"""Faults in who calls whom."""

import re
from collections.abc import Iterable, Iterator, Set

from ergo_agent.abilities import READERS, WRITERS
from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.resources.grants import WHOLE
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.root import Root

from ..capabilities.graph import Node, chain_text
from .finding import Finding, Severity, of_fault

# The agents that other harnesses have built in.
_THEIR_OWN = frozenset(
    ("agent", "ask", "bash", "build", "claude-code-guide", "explore", "general", "general-purpose")
) | {"plan", "statusline-setup"}
_OTHER_FAULTS = re.compile(r"It may be in a file .*(?=Add agents/)", re.DOTALL)


def delegate_findings(node: Node, pinned: Set[str]) -> Iterator[Finding]:
    profile = node.profile
    foreign, line = profile.source.dialect != "ergo", profile.delegates_line or 1
    for name, fault in node.faults.items():
        if fault.code == "role-violation":
            yield of_fault(fault, severity="warning" if foreign else "error")
        elif fault.code != "missing-delegate":
            message = f"The delegate '{name}' doesn't load: {fault.cause}"
            fix, related = f"Mend {fault.path}.", (fault.path or "",)
            yield Finding("error", "missing-delegate", profile.path, line, message, fix, related)
        elif name_key(name) in pinned:
            message = f"The delegate '{name}' is in an installed package, which is not followed."
            fix = f"See what it can do with `ergo show {name}`."
            yield Finding("note", fault.code, profile.path, line, message, fix)
        elif foreign and name_key(name) in _THEIR_OWN:
            message = f"The delegate '{name}' is another harness's own, and is left out here."
            fix = f"Add an agent called {name}, if it is needed."
            yield Finding("note", fault.code, profile.path, line, message, fix)
        else:  # the files that didn't load have findings of their own
            fix = _OTHER_FAULTS.sub("", fault.fix)
            yield Finding("error", fault.code, profile.path, line, fault.cause, fix)


def reach_findings(node: Node) -> Iterator[Finding]:
    """An agent looks read-only if it has no edit, no write and no open shell."""
    grants = node.profile.grants if node.reaches else {}
    if not grants or WHOLE in grants.get("bash", ()) or not grants.keys().isdisjoint(WRITERS):
        return
    firsts = (next((a for a in r.changers if a not in node.own), None) for r in node.reaches)
    if not (ability := next(filter(None, firsts), None)):
        return
    chain = node.chain_to(ability)
    # One that only coordinates, or that runs some commands, makes less of a show of being safe.
    says_so = "read-only" in node.profile.description.lower().replace(" ", "-")
    only_reads = "bash" not in grants and not grants.keys().isdisjoint(READERS)
    severity: Severity = "error" if says_so or only_reads else "warning"
    yield Finding(
        severity,
        "hidden-reach",
        node.profile.path,
        node.profile.delegates_line or 1,
        f"'{node.profile.name}' looks read-only, but reaches "
        f"{'a shell' if ability.name == 'bash' else 'a write'}: "
        f"{chain_text([node, *chain])} has {ability}.",
        "Name only delegates that change nothing, or list that tool here too, so that it shows.",
        tuple(link.profile.path for link in chain),
    )


def entry_findings(
    root: Root, nodes: list[Node], entry: Node | None, at: str, graphs: Iterable[Node]
) -> Iterator[Finding]:
    """`at` is the file that declares the entry. What a graph runs is in use too."""
    if entry is None:
        name = root.entry or ""
        if name_key(name) not in root.agents.unusable:
            hint = did_you_mean(name, (node.profile.name for node in nodes))
            fix = f"{hint}Add it, or name another."
            fault = InputError(f"The entry agent '{name}' is missing.", fix, path=at)
            yield of_fault(fault, "missing-entry")
        return
    reached = {node for start in (entry, *graphs) for node in start.closure()}
    for profile in (node.profile for node in nodes if node not in reached):
        yield Finding(
            "warning",
            "unreachable-agent",
            profile.path,
            profile.source.lines.get("name", 1),
            f"The entry, '{entry.profile.name}', can't reach '{profile.name}'.",
            "Add it to an agent's delegates or remove it, unless it is run by name.",
        )

"""Every finding of a root."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ergo_agent.collection import resource_folder
from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.profile_file import NotAnAgent, read_profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import command_key
from ergo_runtime.resources.team import find_profile

from ..capabilities.graph import Graph
from ..capabilities.procedures import procedures
from .contents import prompt_files, read_content
from .delegation import delegate_findings, entry_findings, reach_findings
from .finding import Finding, of_fault
from .graphs import graph_findings
from .hidden import hidden_lines, may_hide
from .keys import key_findings
from .supplied import Supplied

__all__ = ["Finding", "check_root", "hidden_findings", "in_order"]

MAX_HIDDEN_LINES = 20
_SUGGESTED = 500
_MIRROR = "It is passed over, since a folder nearer the top has one of this name."
_CHECK_ALONE = "Rename it, or name its own folder to check or install it."
_UNHIDE = "Delete them: a model reads what a reviewer can't see."


def check_root(
    root: Root,
    others: Sequence[Root] = (),
    *,
    supplied: Supplied | None = None,
    declared_in: Path | None = None,
) -> list[Finding]:
    """`others` are further roots in which delegates may resolve. Paths are absolute."""
    supplied = supplied or Supplied(more_tools=root.entry is not None)
    faults = (*root.faults, *root.skills.faults, *root.templates.faults)
    found = [
        of_fault(fault, severity="warning" if fault.code == "remote-agent" else "error")
        for fault in faults
    ]
    found += _mirror_findings(root)
    graph = Graph([root, *others])
    nodes = [graph.node(root, profile) for profile in root.profiles]
    for node in nodes:
        found += (*delegate_findings(node, supplied.agents), *reach_findings(node))
    found += graph_findings(root, graph, supplied.agents)
    if root.entry and name_key(root.entry) not in supplied.agents:
        entry = None
        with suppress(InputError):
            entry = graph.node(*find_profile(root.entry, [root, *others]))
        at, graphs = str(declared_in or root.path / "package.json"), procedures(root, graph)
        found += entry_findings(root, nodes, entry, at, graphs.values())
    found += hidden_findings([*root.agent_files, *prompt_files(root)])
    hiding = {finding.path for finding in found if finding.code == "hidden-character"}
    for profile in _profiles(root, found):
        found += key_findings(profile, supplied)
        found += _missing_extras(profile, [root, *others], supplied)
        found += () if profile.path in hiding else _escaped_characters(profile)
    return in_order(found)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(set(findings), key=lambda f: (f.path, f.line, f.code, f.message))


def _mirror_findings(root: Root) -> list[Finding]:
    """One for each folder, since a translation repeats every name."""
    folders: dict[str, list[str]] = {}
    for path in root.layout.mirrors:
        folders.setdefault(resource_folder(path), []).append(str(root.path / path))
    found = []
    for first, *rest in folders.values():
        message = _MIRROR + (f" The same goes for {len(rest):,} more beside it." if rest else "")
        found.append(
            Finding("warning", "duplicate-name", first, 1, message, _CHECK_ALONE, tuple(rest))
        )
    return found


def _profiles(root: Root, found: list[Finding]) -> list[Profile]:
    """With those that the root set aside for sharing a name. Notes the files that are no agents."""
    profiles = {profile.path: profile for profile in root.agents.usable.values()}
    for path in root.agent_files:
        try:
            profiles[path] = profiles.get(path) or read_profile(Path(path), root.real_path)
        except NotAnAgent as reason:
            stem = Path(path).stem
            meant = "switched off" in reason.cause or stem.isupper() or stem.lower() == "readme"
            found.append(of_fault(reason, "not-an-agent", "note" if meant else "warning"))
        except InputError:
            continue  # it is among the root's faults
    return list(profiles.values())


def hidden_findings(paths: Iterable[str]) -> Iterator[Finding]:
    for path in paths:
        content = read_content(path)
        if content is None or not may_hide(content):
            continue
        text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
        for line, what in islice(hidden_lines(text), MAX_HIDDEN_LINES):
            yield Finding("error", "hidden-character", path, line, f"It hides {what}.", _UNHIDE)


def _escaped_characters(profile: Profile) -> Iterator[Finding]:
    """A YAML escape is plain in the file, but hidden wherever the description is shown."""
    line = profile.source.lines.get("description", 1)
    for _, what in islice(hidden_lines(profile.description), 1):
        message = f"The description hides {what}."
        yield Finding("error", "hidden-character", profile.path, line, message, _UNHIDE)


def _missing_extras(
    profile: Profile, roots: Sequence[Root], supplied: Supplied
) -> Iterator[Finding]:
    for kind, names, place in (
        ("skill", profile.skills, "skills/{}/SKILL.md"),
        ("template", profile.templates, "prompts/templates/{}.md"),
    ):
        for name in names or ():
            shelves = [root.skills if kind == "skill" else root.templates for root in roots]
            key = command_key(name)
            pinned = kind == "skill" and key in supplied.skills
            if pinned or any(key in shelf.usable or key in shelf.unusable for shelf in shelves):
                continue
            known = shelves[0].usable
            hint = did_you_mean(name, known) if len(known) <= _SUGGESTED else ""
            yield Finding(
                # Another harness may find it among the user's own, or in a plug-in.
                "error" if profile.source.dialect == "ergo" else "warning",
                f"missing-{kind}",
                profile.path,
                profile.source.lines.get(f"{kind}s", 1),
                f"The {kind} '{name}' is missing.",
                f"{hint}Add {place.format(name)}, or take it out of '{kind}s'.",
            )

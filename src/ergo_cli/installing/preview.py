"""What a user should know before a package is installed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ergo_agent.abilities import listed
from ergo_agent.graphs import is_graph_path, read_graphs
from ergo_agent.host import Host
from ergo_agent.lock import Pin
from ergo_agent.pinned_root import PinnedRoot
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.root import GRAPHS, Root
from ergo_runtime.tools.builtin import BUILTIN_NAMES
from ergo_runtime.tools.listing import counted

from ..capabilities import Comparison, compare, describe
from ..checking.finding import Severity
from ..checking.findings import Finding, check_root
from ..checking.hidden import plain_line
from ..packaging.sources import write_files
from .contents import closure
from .plan import Change, pinned_files
from .scope import Scope, choose_scopes
from .sources import renamed, scratch_folder

_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_ROWS = 12
_DIFF_ROWS = 150


@dataclass(frozen=True)
class Preview:
    change: Change
    abilities: list[str]
    findings: list[Finding]
    required: list[str]
    """The tools that Ergo doesn't supply, without which some agent doesn't start."""
    optional: list[str]
    agents: list[str]
    """The external ones that it needs, and that the settings don't name."""
    shadows: list[str]
    shadowed: list[str]
    callers: list[str]
    """Agents elsewhere that name one of these as a delegate, and so gain what it can do."""
    comparison: Comparison | None
    """None for a first install, or if the installed version is no longer to be had."""

    @property
    def widens(self) -> bool:
        return self.comparison.widens if self.comparison else self.change.old is not None

    def lines(self, *, whole: bool) -> Iterator[str]:
        """Unless `whole`, long lists are cut short. What the agents can do never is."""
        change, pin = self.change, self.change.pin

        def cut(rows: Sequence[str], limit: int) -> Iterator[str]:
            yield from rows if whole else rows[:limit]
            if len(rows) > limit and not whole:
                yield f"  … and {len(rows) - limit:,} more lines, which --dry-run shows."

        yield plain_line(f"{change.name} {pin.edition}".rstrip() + f" from {pin.source}")
        if old := change.old:
            yield plain_line(f"In place of {old.pin.edition or 'the one'} from {old.pin.source}")
        yield from ("", *self.abilities, "")
        width = 10**9 if whole else _ROWS
        for label, names in (
            ("Skills", [Path(path).parent.name or change.name for path in pin.skills]),
            ("Templates", [f"/{Path(path).stem}" for path in pin.templates]),
            ("Graphs", graph_names(pin)),
            ("Tools that the host lacks, and that some agent needs to start", self.required),
            ("External agents that it needs, to be named in your settings", self.agents),
            ("Optional tools that the host lacks", self.optional),
            ("Takes the place of", self.shadows),
            ("Hidden by those of the same name", self.shadowed),
            ("Other agents will call these, and reach their tools", self.callers),
        ):
            if names:
                yield plain_line(f"{label}: {listed(names, width)}")
        if change.ignored_code:
            yield "Its pi.extensions are JavaScript, which is ignored."
        if left_out := change.contents.left_out:
            yield from ("Left out:", *cut([f"  {plain_line(row)}" for row in left_out], _ROWS))
        counts = Counter(finding.severity for finding in self.findings)
        summary = ", ".join(counted(counts[each], each) for each in _SEVERITIES if counts[each])
        yield f"Check: {summary or 'nothing found'}."
        yield from cut([f"  {f}" for f in self.findings if whole or f.severity != "note"], _ROWS)
        if self.comparison:
            rows = self.comparison.lines()
            yield from ("", *cut(rows, len(self.comparison.changes) + _DIFF_ROWS))
        elif change.old:
            yield from ("", "The pinned version can't be had to compare, so this counts as wider.")

    def as_json(self) -> dict[str, object]:
        return {
            "capabilities": self.abilities,
            "graphs": graph_names(self.change.pin),
            "findings": msgspec.to_builtins(self.findings),
            "missingTools": {"required": self.required, "optional": self.optional},
            "missingAgents": self.agents,
            "shadows": self.shadows,
            "shadowedBy": self.shadowed,
            "calledBy": self.callers,
            "leftOut": self.change.contents.left_out,
            "ignoredExtensions": self.change.ignored_code,
            "widens": self.widens,
            "comparison": self.comparison and self.comparison.as_json(),
        }


def graph_names(pin: Pin) -> list[str]:
    return [Path(p).stem for p in pin.files if is_graph_path(p) and p.rpartition("/")[0] == GRAPHS]


def preview(scope: Scope, change: Change) -> Preview:
    """It reads a copy of just the files that would be installed."""
    ahead, behind = _neighbours(scope, change)
    others = [*ahead, *behind]
    with scratch_folder() as scratch:
        root = change.staged(scratch / "new")
        if root.faults:
            raise renamed(root.faults[0], root.path, change.pin.source)
        required = {tool for profile in root.profiles for tool in profile.tools}
        granted = {tool for profile in root.profiles for tool in profile.grants}
        external = {name for profile in root.profiles for name in profile.external_delegates}
        supplied = {key for other in others if other.external for key in other.agents.usable}
        findings = sorted(check_root(root, others), key=lambda f: _SEVERITIES.index(f.severity))
        old = _old_root(scope, change, scratch / "old")
        return Preview(
            change,
            describe(root, others),
            [_relative(finding, root) for finding in findings],
            sorted(required - BUILTIN_NAMES),
            sorted(granted - required - BUILTIN_NAMES),
            sorted(name for name in external if name_key(name) not in supplied),
            list(_namesakes(root, behind)),
            list(_namesakes(root, ahead)),
            list(_callers(root, ahead, others)),
            compare(old, _not_just_asked_for(change, root), others) if old else None,
        )


def _neighbours(scope: Scope, change: Change) -> tuple[list[Root], list[Root]]:
    """The roots in which a name resolves before this package, and those after it."""
    host, earlier = Host(), set[Path]()
    for each in choose_scopes(project=False, user=False):
        with suppress(InputError):
            earlier.update(
                package.folder
                for package in each.packages().values()
                if (not each.project, package.name) < (not scope.project, change.name)
            )
    *roots, suite = (r for r in host.roots if not change.old or r.path != change.old.folder)
    behind = [root for root in roots if root in host.installed and root.path not in earlier]
    return [root for root in roots if root not in behind], [*behind, suite]


def _namesakes(root: Root, others: Sequence[Root]) -> Iterator[str]:
    for other in others:
        for key in root.agents.usable:
            with suppress(InputError):
                yield from [f"{found.name} ({found.path})"] if (found := other.get(key)) else []
        yield from (f"/skill:{key}" for key in root.skills.usable if key in other.skills.usable)
        yield from (f"/{key}" for key in root.templates.usable if key in other.templates.usable)
        yield from (
            f"graph {k}" for k in read_graphs(root).usable if k in read_graphs(other).usable
        )


def _callers(root: Root, ahead: Sequence[Root], others: Sequence[Root]) -> Iterator[str]:
    """A delegate resolves in its caller's own root first."""
    offered = set(root.agents.usable).difference(*(other.agents.usable for other in ahead))
    for other in others if offered else ():
        calls = [(profile.name, profile.delegates) for profile in other.profiles]
        calls += ((f"graph {g.name}", tuple(g.agents)) for g in read_graphs(other).usable.values())
        for caller, names in calls:
            for name in names:
                if name_key(name) in offered and name_key(name) not in other.agents.usable:
                    yield f"{caller} calls {name}"


def _old_root(scope: Scope, change: Change, spare: Path) -> Root | None:
    if not (old := change.old):
        return None
    if not old.faults():
        return old.root
    try:
        write_files(pinned_files(scope, old), spare)
    except ErgoError:
        return None
    return PinnedRoot(spare, old.pin)


def _not_just_asked_for(change: Change, root: Root) -> Root:
    """To add an agent by name is a first install of it, and no update's doing."""
    if not change.kept:
        return root
    agents = {p.name: change.pin.agents[p.name] for p in closure(root, change.kept)}
    return PinnedRoot(root.path, msgspec.structs.replace(change.pin, agents=agents))


def _relative(finding: Finding, root: Root) -> Finding:
    texts = {key: getattr(finding, key) for key in ("path", "message", "fix")}
    return msgspec.structs.replace(
        finding, **{key: text.replace(f"{root.path}/", "") for key, text in texts.items()}
    )

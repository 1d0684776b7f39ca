"""Checking the paths that a user names."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ergo_agent import SUITE
from ergo_agent.collection import collection_layout
from ergo_agent.external_agents import external_roots
from ergo_agent.graphs import graph_paths, is_graph_path, signs_of_a_graph
from ergo_agent.lock import read_lock
from ergo_agent.project import find_project
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.profile_file import NotAnAgent, read_profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.skills import Skill, Template

from .contents import prompt_files
from .finding import Finding, of_fault
from .findings import check_root, hidden_findings, in_order
from .graphs import loose_findings
from .scopes import (
    MANIFEST,
    PYPROJECT,
    Scope,
    enclosing,
    is_package,
    loose_scope,
    repository_of,
    scope_of,
)
from .servers import server_findings
from .supplied import supplied_by

_CHECK_A_SOURCE = "To check a source, give it to `ergo install --dry-run`."


class _Named(NamedTuple):
    name: str
    path: str


@dataclass
class Survey:
    findings: list[Finding] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    passed_over: list[Path] = field(default_factory=list)
    """The paths in which there was nothing to check."""


def survey(paths: Sequence[str]) -> Survey:
    """With no paths, the working folder's project."""
    result = Survey()
    parts: dict[Scope, list[Path]] = {}
    for text in paths or ["."]:
        if not os.path.lexists(given := Path(text)):
            _check_installed([text], result)
            continue
        # A linked file belongs to the root that has the link.
        path = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
        if path.name == ".mcp.json" or path.parts[-2:] == (".pi", "mcp.json"):
            result.findings += server_findings(path)
            result.files.add(str(path))
        elif paths and (scope := enclosing(path) or _loose(path)):
            parts.setdefault(scope, []).append(path)
        elif is_graph_path(text) and path.is_file() and any(signs_of_a_graph(path)):
            _check_graph(path, result)
        elif fault := _declaration_fault(path):
            result.findings.append(fault)
            result.files.add(str(path))
        elif not (path.is_dir() and _check_folder(path, result, search=bool(paths))):
            if not paths and (pinned := read_lock(find_project(path).lock)):
                _check_installed(list(pinned), result)
            else:
                result.passed_over.append(given)
    for scope, wanted in parts.items():
        _check_parts(scope, wanted, result)
    result.findings = in_order(result.findings)
    return result


def _check_installed(names: Sequence[str], result: Survey) -> None:
    from ..installing.spec import parse_source
    from ..installing.store import find_installed

    packages = []
    for name in names:
        if not (package := find_installed(name)):
            spec = parse_source(name)  # which is shown without its credentials
            fix = "Check the path." if spec.kind == "path" else _CHECK_A_SOURCE
            raise InputError("There is no such file or folder.", fix, path=str(spec))
        if not package.folder.is_dir():
            raise package.faults()[0]
        packages.append(package)
    for package in packages:
        root, others = package.root, [each.root for each in packages if each is not package]
        result.findings += check_root(root, [*others, Root(SUITE)])
        result.findings += (of_fault(fault, "bad-package") for fault in package.faults())
        result.files.update(root.agent_files, prompt_files(root))


def _check_graph(path: Path, result: Survey) -> None:
    """One outside any root runs the working folder's agents."""
    scope = scope_of(Path.cwd(), search=False)
    pinned = supplied_by(scope.project, packaged=False).agents
    result.findings += loose_findings(path, [*scope.roots, Root(SUITE)], pinned)
    result.findings += hidden_findings([str(path)])
    result.files.add(str(path))


def _loose(path: Path) -> Scope | None:
    """A file is an agent, outside any root, if it has frontmatter and sync didn't write it."""
    if path.is_dir() or path.suffix.lower() != ".md" or _is_synced(path):
        return None
    scope = loose_scope(path.parent)
    root = scope.roots[0]
    if str(path) not in scope.files:
        return None
    try:
        if path.name in root.layout.agents:
            read_profile(path, root.real_path)
    except InputError as fault:
        return None if isinstance(fault, NotAnAgent) else scope
    return scope


def _declaration_fault(path: Path) -> Finding | None:
    try:
        if path.name in (MANIFEST, PYPROJECT):
            scope_of(path.parent, search=False)
    except InputError as fault:
        return of_fault(fault, "bad-project")
    return None


def _is_synced(path: Path) -> bool:
    folders = (child.parent for child in path.parents if child.name.startswith("."))
    with suppress(InputError):
        return any(str(path) in scope_of(f, search=False).project.synced for f in folders)
    return False


def _check_folder(folder: Path, result: Survey, *, search: bool) -> bool:
    """False if there is nothing in it to check."""
    try:
        scope = scope_of(folder, search=search)
        found, files = list(_scope_findings(scope)), {*scope.files}
        for path in filter(os.path.lexists, scope.project.mcp_files):
            found += server_findings(path)
            files.add(str(path))
    except InputError as fault:
        result.findings.append(of_fault(fault, "bad-project"))
        result.files.add(fault.path or str(folder))
        return True
    result.findings += found
    result.files |= files
    nested = [_check_folder(path, result, search=True) for path in scope.nested]
    return bool(files or found or any(nested))


def _check_parts(scope: Scope, wanted: list[Path], result: Survey) -> None:
    """Also what these files bring about in others, such as a caller that now reaches a shell."""
    found = list(_scope_findings(scope))
    top = repository_of(scope.project.folder)
    if top and top != scope.project.folder and any(f.code == "missing-delegate" for f in found):
        with suppress(InputError):  # in a collection, a delegate may be in any folder
            found = list(_scope_findings(scope, [Root(top, collection_layout(top))]))
    files = {str(path) for path in wanted}
    folders = tuple(os.path.join(path, "") for path in wanted if path.is_dir())

    def is_wanted(path: str) -> bool:
        return path in files or path.startswith(folders)

    result.findings += (f for f in found if any(map(is_wanted, (f.path, *f.related))))
    result.files.update(filter(is_wanted, scope.files))


def _scope_findings(scope: Scope, around: Sequence[Root] = ()) -> Iterator[Finding]:
    project, suite = scope.project, Root(SUITE)
    declared_in = project.folder / PYPROJECT if project.declared.agent else None
    external = external_roots(project.settings, project.folder, "")
    yield from (of_fault(fault, "bad-project") for root in external for fault in root.faults)
    around = [*around, *external]
    for root in scope.roots:
        packaged = is_package(root.path)
        others = [other for other in (*scope.roots, *around, suite) if other.path != root.path]
        supplied = supplied_by(project, packaged=packaged)
        yield from check_root(
            root, [] if packaged else others, supplied=supplied, declared_in=declared_in
        )
        yield from _package_findings(root) if packaged else ()
    yield from hidden_findings(scope.instructions)
    yield from _shadowed(scope.roots)


def _package_findings(root: Root) -> Iterator[Finding]:
    from ..packaging.validate import find_faults

    # `check_root` has said these, with their lines.
    said = ("The delegate ", "Role violation", "The entry agent ", "Node '")
    faults = (fault for fault in find_faults(root) if not fault.cause.startswith(said))
    return (of_fault(fault, "bad-package") for fault in faults)


def _shadowed(roots: Sequence[Root]) -> Iterator[Finding]:
    firsts: dict[tuple[str, str], str] = {}
    for root in roots if len(roots) > 1 else ():
        kinds: dict[str, Mapping[str, Profile | Skill | Template | _Named]] = {
            "agent": root.agents.usable,
            "skill": root.skills.usable,
            "template": root.templates.usable,
            "graph": {
                name_key(p.stem): _Named(p.stem, str(p))
                for p in graph_paths(root.path)
                if p.exists()
            },
        }
        for kind, items in kinds.items():
            for key, item in items.items():
                first = firsts.setdefault((kind, key), item.path)
                if not os.path.samefile(first, item.path):
                    message = f"The {kind} '{item.name}' is hidden by {first}, which comes first."
                    fix = "Rename one, or keep one and let `ergo sync` write the other."
                    yield Finding("warning", "shadowed-name", item.path, 1, message, fix, (first,))

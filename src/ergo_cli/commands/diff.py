"""`ergo diff`"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent import SUITE
from ergo_agent.graphs import graph_paths
from ergo_runtime.errors import InputError
from ergo_runtime.resources.layout import Layout
from ergo_runtime.resources.root import Root

from ..capabilities import compare_roots
from ..checking.opening import opened
from ..checking.scopes import scope_of
from ..output import JsonOption, say, say_json
from ..progress import working

_SIDE = "A folder, an archive, an agent's file, an installed package's name, or a source."


def diff_command(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_SIDE)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The same, for the later version.")],
    fail_on_widening: Annotated[
        bool, typer.Option("--fail-on-widening", help="Exit 1 if any agent can do more, for CI.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show how two versions differ: first in what agents can do, then in their prompts.

    Example: `ergo diff reviewer dist/reviewer --fail-on-widening`
    """
    with working("Comparing"), ExitStack() as stack:
        before, after = _roots(old, stack), _roots(new, stack)
        if not any(map(_has_anything, [*before, *after])):
            raise InputError("Neither has an agent, skill, template or graph.", "Check the paths.")
        comparison = compare_roots(before, after, [Root(SUITE)])
    if as_json:
        say_json(comparison.as_json())
    else:
        say("\n".join(comparison.lines()))
    if fail_on_widening and comparison.widens:
        raise typer.Exit(1)


def _roots(source: str, stack: ExitStack) -> list[Root]:
    if source.lower().endswith(".md") and os.path.isfile(source):
        folder, name = os.path.split(os.path.abspath(source))
        graphs = set(map(str, graph_paths(Path(folder))))
        return [Root(folder, Layout((name,), (), ()), skip=graphs)]
    found = stack.enter_context(opened(source))
    if not isinstance(found, Path):
        if not found.folder.is_dir():
            raise found.faults()[0]
        return [found.root]
    return _every_root(found)


def _every_root(folder: Path) -> list[Root]:
    scope = scope_of(folder, search=True)
    unbuilt = (nested for nested in scope.nested if nested.parent != folder / "dist")
    return [*scope.roots, *(root for nested in unbuilt for root in _every_root(nested))]


def _has_anything(root: Root) -> bool:
    kinds = (root.agents.usable, root.faults, root.skills.usable, root.templates.usable)
    return any(kinds) or bool(graph_paths(root.path))

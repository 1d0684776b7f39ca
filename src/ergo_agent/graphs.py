"""The graphs of a root. Most roots have none, and those don't pay for importing the reader."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.root import GRAPHS, Root

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

_SIGNS = [re.compile(rf"(?<![\w-]){key}[\"']?[ \t]*:", re.IGNORECASE) for key in ("nodes", "agent")]


class Graphs(Struct):
    usable: dict[str, "Graph"] = field(default_factory=dict)
    """By name key."""
    faults: list[InputError] = field(default_factory=list)


def graph_paths(folder: Path) -> list[Path]:
    if not os.path.isdir(folder / GRAPHS):
        return []
    from ergo_runtime.patterns.graph import graph_files

    return graph_files(folder)


def is_graph_path(text: str) -> bool:
    return text.lower().endswith((".yaml", ".yml"))


def signs_of_a_graph(path: Path) -> list[bool]:
    """Whether it has nodes, and agents. Many repositories have a graphs/ folder of other things."""
    try:
        text = read_text(path)
    except InputError:
        return [True, False]  # so that a check reports it, but it makes no project
    return [bool(sign.search(text)) for sign in _SIGNS]


def has_graphs(folder: Path) -> bool:
    return any(all(signs_of_a_graph(path)) for path in graph_paths(folder))


@lru_cache(maxsize=64)
def read_graphs(root: Root) -> Graphs:
    """All of them, trusted or not: reading runs nothing."""
    found, firsts = Graphs(), dict[str, Path]()
    for path in (path for path in graph_paths(root.path) if str(path) not in root.skip):
        from ergo_runtime.patterns.graph import load_graph

        key = name_key(path.stem)
        try:
            if (first := firsts.setdefault(key, path)) != path:
                found.usable.pop(key, None)
                cause = f"Duplicate name: {first} is also called '{path.stem}'."
                raise InputError(cause, "Remove one of them.", path=path, code="duplicate-name")
            found.usable[key] = load_graph(path, [root])
        except InputError as fault:
            found.faults.append(fault)
    return found


def visible_graphs(roots: Sequence[Root]) -> list[tuple[Root, "Graph"]]:
    """By name. Of two with one name, the earlier root's is visible."""
    found: dict[str, tuple[Root, Graph] | None] = {}
    for root in reversed(roots):  # no other stands in for a broken one
        found.update((name_key(path.stem), None) for path in graph_paths(root.path))
        found.update((key, (root, graph)) for key, graph in read_graphs(root).usable.items())
    return [graph for key in sorted(found) if (graph := found[key])]

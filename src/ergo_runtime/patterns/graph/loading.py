"""Finding a graph's file, and reading it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import InputError, did_you_mean, nearest
from ...resources.header import MAX_FILE_BYTES
from ...resources.profile import name_key, slug
from ...resources.root import Root
from .definition import Graph, Node
from .faults import Faults, every_fault

if TYPE_CHECKING:
    from ...resources.document import Node as Yaml

MAX_VALUES = 500_000

_SUFFIXES = (".yaml", ".yml")
_GRAPH_KEYS = ("description", "start", "result", "share", "nodes")
_ROUTE_KEYS = ("when", "to")
_NODE_KEYS = (
    *("agent", "input", "output", "next", "also"),
    *("on_error", "max_visits", "on_limit", "seat"),
)

Place = str | os.PathLike[str]


def graph_files(root: Root | Place) -> list[Path]:
    """The YAML files in its `graphs/`, in order. Each one's stem is its graph's name."""
    folder = (root.path if isinstance(root, Root) else Path(root)) / "graphs"
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in files if path.suffix.lower() in _SUFFIXES and path.name[0] != "."]


def load_graph(path_or_name: Place, roots: Sequence[Root | Place] = ()) -> Graph:
    """A file, or by bare name the first trusted root's `graphs/NAME.yaml`.

    Its agents are looked for when it is started, first in the root that holds it.
    """
    given = [roots] if isinstance(roots, (str, os.PathLike, Root)) else roots
    known = [root if isinstance(root, Root) else Root(root) for root in given]
    name = path_or_name
    home: Root | None
    if isinstance(name, str) and os.sep not in name and not name.lower().endswith(_SUFFIXES):
        path, home = _find(name, known)
    else:
        above = Path(os.path.realpath((path := Path(name)).parent)).parent
        home = next((root for root in known if root.real_path == above), None)
    return _read(path, home)


def _find(name: str, roots: list[Root]) -> tuple[Path, Root]:
    for root in sorted(roots, key=lambda root: not root.trusted):
        found = [path for path in graph_files(root) if name_key(path.stem) == name_key(name)]
        if found and not root.trusted:
            fix = "Read it, then run `ergo trust`, or add --trust for one command."
            raise InputError("This graph's project is not trusted.", fix, path=found[0])
        if len(found) > 1:
            cause = f"Duplicate name: {found[0]} is also called '{name}'."
            raise InputError(cause, "Remove one of them.", path=found[1], code="duplicate-name")
        if found:
            return found[0], root
    names = sorted({path.stem for root in roots if root.trusted for path in graph_files(root)})
    fix = f"{did_you_mean(name, names)}The graphs are: {', '.join(names) or 'none'}."
    raise InputError(f"There is no graph '{name}'.", f"{fix} Add graphs/NAME.yaml to a root.")


def read_yaml(path: Path) -> "Yaml":
    from ...resources.document import Node as Yaml
    from ...resources.document import read_documents

    def whose(keys: Sequence[str]) -> str:
        return f"Node '{keys[1]}': " if len(keys) > 1 and keys[0].lower() == "nodes" else ""

    first, *more = read_documents(path, MAX_FILE_BYTES, MAX_VALUES, whose) or [Yaml(path, 1, "")]
    if more:
        raise more[0].fault("A second document begins here.", "Keep one graph in a file.")
    return first


class _Route(dict[str, Any]):
    line: int


def _words(given: "Yaml") -> Any:
    """With every scalar as text, so that a node may be called `1` or `null`."""
    if isinstance(given.content, dict):
        return {key: _words(value) for key, value in given.content.items()}
    return given.content if isinstance(given.content, str) else list(map(_words, given.content))


def _read(path: Path, root: Root | None) -> Graph:
    faults = Faults()

    def fields(given: "Yaml", known: Sequence[str], whose: str = "") -> "dict[str, Yaml]":
        """By key in lower case, with `_` for `-`."""
        listed = f"The keys are: {', '.join(known)}."
        if not isinstance(given.content, dict):
            raise given.fault(f"{whose}It is not a list of 'key: value' lines.", listed)
        found: dict[str, Yaml] = {}
        for written, value in given.content.items():
            if (key := written.lower().replace("-", "_")) not in known:
                fix = did_you_mean(key, known) + listed
                faults.add(value.fault(f"{whose}There is no key '{written}'.", fix))
                # Read on as if it were mended, so that one slip is one fault.
                key = nearest(key, frozenset(known)) or ""
                if not key or key in given.content or key in found:
                    continue
            if key in found:
                faults.add(value.fault(f"{whose}'{written}' is given twice.", "Keep one."))
            found[key] = value
        return found

    def read(key: str, given: "Yaml", whose: str) -> Any:
        if key == "output" and not isinstance(given.content, dict):
            raise given.fault(
                f"{whose}'output' is not a JSON Schema.", "Write {type: object, ...}."
            )
        if key in ("output", "max_visits", "when"):
            return given.value()
        if key not in ("next", "also") or isinstance(given.content, str):
            return _words(given)
        if isinstance(given.content, list):
            return [read(key, item, whose) for item in given.content]
        route = _Route({k: read(k, v, whose) for k, v in fields(given, _ROUTE_KEYS, whose).items()})
        route.line = given.line
        return route

    def node(name: str, given: "Yaml") -> Node:
        keys = fields(given, _NODE_KEYS, whose := f"Node '{name}': ")
        values = {key: read(key, value, whose) for key, value in keys.items()}
        lines = {key: value.line for key, value in keys.items()}
        return Node(name, values.pop("agent", ""), **values, line=given.line, lines=lines)

    top = fields(whole := read_yaml(path), _GRAPH_KEYS)
    lines = {key: value.line for key, value in top.items()}
    if not ((listed := top.pop("nodes", None)) and isinstance(listed.content, dict)):
        cause = "'nodes' must hold a 'NAME:' with its keys for each node."
        raise (listed or whole).fault(cause, "Write it so.")
    if "description" in top and not isinstance(top["description"].content, str):
        raise top["description"].fault("'description' must hold text.", "Put it in quotes.")
    nodes = [node(*each) for each in listed.content.items()]
    name, values = slug(path.stem) or "graph", {key: _words(value) for key, value in top.items()}
    try:
        graph = Graph(nodes, **values, name=name, root=root, path=str(path), lines=lines)
    except InputError as error:
        faults += every_fault(error)
    faults.raise_any()
    return graph

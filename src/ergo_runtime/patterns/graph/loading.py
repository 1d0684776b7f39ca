"""Finding a graph's file, and reading it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError, did_you_mean, nearest
from ...resources.profile import name_key, slug
from ...resources.root import Root
from .definition import Graph, Node
from .faults import Faults, every_fault

_SUFFIXES = (".yaml", ".yml")
_GRAPH_KEYS = ("description", "start", "result", "share", "nodes")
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
    if isinstance(name, str) and os.sep not in name and not name.lower().endswith(_SUFFIXES):
        return _read(*_find(name, known))
    path = Path(name)
    above = Path(os.path.realpath(path.parent)).parent
    return _read(path, next((root for root in known if root.real_path == above), None))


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


def _read(path: Path, root: Root | None) -> Graph:
    from .yaml_text import Keys, as_data, read_yaml

    faults = Faults()

    def fields(given: Any, known: Sequence[str], line: int, whose: str = "") -> Keys:
        """By key in lower case, with `_` for `-`."""

        def fault(cause: str, fix: str, line: int) -> InputError:
            return InputError(f"{whose}{cause}", fix, path=path, line=line, code="bad-graph")

        listed = f"The keys are: {', '.join(known)}."
        if not isinstance(given, Keys):
            raise fault("It is not a list of 'key: value' lines.", listed, line)
        found = Keys(given.line)
        for written, at in given.lines.items():
            if (key := written.lower().replace("-", "_")) not in known:
                fix = did_you_mean(key, known) + listed
                faults.add(fault(f"There is no key '{written}'.", fix, at))
                # Read on as if it were mended, so that one slip is one fault.
                if (
                    not (key := nearest(key, frozenset(known)) or "")
                    or key in given
                    or key in found
                ):
                    continue
            if key in found:
                faults.add(fault(f"'{written}' is given twice.", "Keep one.", at))
            found[key], found.lines[key] = given[written], at
        return found

    def route(given: Any, whose: str) -> Any:
        if isinstance(given, list):
            return [route(item, whose) for item in given]
        if isinstance(given, Keys) and "when" in (given := fields(given, ("when", "to"), 0, whose)):
            given["when"] = as_data(given["when"])
        return given

    def node(name: str, given: Any, line: int) -> Node:
        keys = fields(given, _NODE_KEYS, line, whose := f"Node '{name}': ")
        keys.update({key: as_data(keys[key]) for key in ("output", "max_visits") if key in keys})
        keys.update({key: route(keys[key], whose) for key in ("next", "also") if key in keys})
        if not isinstance(keys.get("output", {}), dict):
            cause, fix = f"{whose}'output' is not a JSON Schema.", "Write {type: object, ...}."
            raise InputError(cause, fix, path=path, line=keys.lines["output"], code="bad-graph")
        return Node(name, keys.pop("agent", ""), **keys, line=line, lines=keys.lines)

    top = fields(read_yaml(path), _GRAPH_KEYS, 1)
    listed = top.pop("nodes", None)
    if not isinstance(listed, Keys) or not isinstance(top.get("description", ""), str):
        key = "description" if isinstance(listed, Keys) else "nodes"
        form = "text" if key == "description" else "a 'NAME:' with its keys for each node"
        cause, line = f"'{key}' must hold {form}.", top.lines.get(key, 1)
        raise InputError(cause, "Write it so.", path=path, line=line, code="bad-graph")
    nodes = [node(name, listed[name], line) for name, line in listed.lines.items()]
    name = slug(path.stem) or "graph"
    try:
        graph = Graph(nodes, **top, name=name, root=root, path=str(path), lines=top.lines)
    except InputError as error:
        faults += every_fault(error)
    faults.raise_any()
    return graph

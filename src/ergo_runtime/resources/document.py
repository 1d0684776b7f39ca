"""YAML whose every value knows its line, and is read as the type that its place calls for."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ..errors import InputError, did_you_mean
from .header import read_text

MAX_DEPTH = 64
MAX_GROWTH = 16
"""With its aliases written out, a file's text may be this many times its limit."""

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# As in JSON. YAML 1.1 would make a boolean of `no`, and numbers of `007` and `12:30`.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


@dataclass(slots=True)
class Node:
    path: Path
    line: int
    content: "str | list[Node] | dict[str, Node]"
    bare: bool = False
    """A scalar with no quotes, which may stand for a number, a boolean or null."""
    key: str = ""
    size: int = 1
    characters: int = 0
    depth: int = 0

    def fault(self, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix, path=self.path, line=self.line)

    @property
    def is_null(self) -> bool:
        return self.bare and self.content in ("", "~", "null")

    def text(self) -> str:
        if not isinstance(self.content, str) or self.is_null:
            raise self._wrong("text", "Put it in quotes.")
        return self.content

    def choice(self, choices: Collection[str]) -> str:
        found = next((c for c in choices if c.lower() == self.text().lower()), None)
        if found is None:
            raise self._wrong(f"one of {', '.join(choices)}", did_you_mean(self.text(), choices))
        return found

    def items(self) -> "list[Node]":
        """One value stands for a list of one."""
        if self.is_null:
            raise self._wrong("a list", "Write [] for none.")
        return self.content if isinstance(self.content, list) else [self]

    def entries(self) -> "dict[str, Node]":
        if not isinstance(self.content, dict):
            raise self._wrong("a mapping", "Write 'key: value' lines, or {} for none.")
        return self.content

    def fields(self, *known: str) -> "dict[str, Node]":
        for key, value in self.entries().items():
            if key not in known:
                fix = f"{did_you_mean(key, known)}The keys here are: {', '.join(known)}."
                raise value.fault(f"'{key}' is not a known key.", fix)
        return self.entries()

    def value(self) -> Any:
        """As JSON values."""
        if isinstance(self.content, dict):
            return {key: node.value() for key, node in self.content.items()}
        if isinstance(self.content, list):
            return [node.value() for node in self.content]
        if self.bare and _NUMBER.fullmatch(self.content):
            try:
                return msgspec.json.decode(self.content)
            except msgspec.DecodeError:
                raise self.fault("The number is too large.", "Put it in quotes.") from None
        return _WORDS.get(self.content.lower(), self.content) if self.bare else self.content

    def typed(self, kind: Any, wanted: str) -> Any:
        try:
            return msgspec.convert(self.value(), kind)
        except msgspec.ValidationError:
            raise self._wrong(wanted) from None

    def _wrong(self, wanted: str, fix: str = "") -> InputError:
        return self.fault(f"{repr(self.key) if self.key else 'This'} must be {wanted}.", fix)


def read_documents(
    path: Path,
    max_bytes: int = 16 << 20,
    max_values: int = 2_000_000,
    whose: Callable[[Sequence[str]], str] = lambda _: "",
) -> list[Node]:
    """`whose` heads the cause of a fault, given the keys that lead to it."""
    text = read_text(path, max_bytes)
    builder = _Builder(path, yaml.parse(text, _LOADER), max_values, max_bytes * MAX_GROWTH)
    try:
        return list(builder.documents())
    except InputError as error:
        cause, fix, line = error.cause, error.fix, error.line
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = min(mark.line, text.rstrip().count("\n")) + 1 if mark else builder.line
        problem = getattr(error, "problem", None) or "it holds a control character"
        cause = f"It is not valid YAML: {problem}."
        fix = "Check the indentation, and put text with ': ', '#' or '{{' in quotes."
    raise InputError(whose(builder.keys) + cause, fix, path=path, line=line)


class _Builder:
    """From events, since PyYAML's own trees have no limit on depth or on aliases."""

    def __init__(self, path: Path, events: Iterator[Any], values: int, characters: int) -> None:
        self._path, self._events = path, events
        self._max_values, self._max_characters = values, characters
        self._anchors: dict[str, Node] = {}
        self.line = 1
        self.keys: list[str] = []
        """Those that lead to what is being read."""

    def documents(self) -> Iterator[Node]:
        """They share the limits, as they share their anchors."""
        whole = Node(self._path, 1, "", size=0)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._counted(self._node(next(self._events), 0), whole)
                if not node.is_null:
                    yield node

    def _node(self, event: Any, level: int) -> Node:
        self.line = event.start_mark.line + 1
        node = Node(self._path, self.line, "")
        if isinstance(event, yaml.AliasEvent):
            if (first := self._anchors.get(event.anchor or "")) is None:
                raise node.fault(f"Nothing above is marked &{event.anchor}.", "Put it in quotes.")
            node = replace(first, line=node.line, key="")
        elif event.tag:
            raise node.fault(f"YAML tags such as {event.tag} are not used.", "Put it in quotes.")
        elif isinstance(event, yaml.ScalarEvent):
            node.content, node.bare = event.value, not event.style
            node.characters = len(event.value)
        elif level < MAX_DEPTH:
            children = self._children(node, level + 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node.content = list(children) if is_list else self._mapping(children)
        if level + max(node.depth, 1) > MAX_DEPTH:
            raise node.fault(f"It is nested over {MAX_DEPTH} deep.", "Flatten it.")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, parent: Node, level: int) -> Iterator[Node]:
        parent.depth = 1
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._counted(self._node(event, level), parent)

    def _counted(self, child: Node, parent: Node) -> Node:
        parent.size += child.size
        parent.characters += child.characters
        parent.depth = max(parent.depth, child.depth + 1)
        if parent.size > self._max_values or parent.characters > self._max_characters:
            limits = f"{self._max_values:,} values or {self._max_characters >> 20} MiB"
            raise child.fault(f"With its aliases written out, it is over {limits}.", "Use less.")
        return child

    def _mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key in children:
            if not isinstance(name := key.content, str):
                raise key.fault("A key is not text.", "Put text that begins with '{' in quotes.")
            if name in own:
                raise key.fault(f"'{name}' is given twice.", f"See line {own[name].line}.")
            self.keys.append(name)
            value = next(children)
            self.keys.pop()
            if name == "<<" and key.bare:
                for other in value.items():
                    merged = other.entries() | merged
            else:
                value.key, value.line = name, key.line
                own[name] = value
        return merged | own

"""YAML whose every value knows its line, and is read as the type that its place calls for."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ..errors import InputError, did_you_mean
from ..resources.header import read_text

MAX_BYTES = 16 << 20
MAX_DEPTH = 64
MAX_VALUES = 2_000_000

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


def read_documents(path: Path) -> list[Node]:
    try:
        events = yaml.parse(read_text(path, MAX_BYTES), _LOADER)
        builder = _Builder(path, events)
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        return [node for _ in starts if not (node := builder.node(next(events), 0)).is_null]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"It is not valid YAML: {getattr(error, 'problem', None) or error}."
        fix = "Put text that has ': ' or '#' in it in quotes."
        raise InputError(cause, fix, path=path, line=mark.line + 1 if mark else None) from None


class _Builder:
    """From events, since PyYAML's own trees have no limit on depth or on aliases."""

    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path, self._events = path, events
        self._anchors: dict[str, Node] = {}

    def node(self, event: Any, level: int) -> Node:
        node = Node(self._path, event.start_mark.line + 1, "")
        if isinstance(event, yaml.AliasEvent):
            if (first := self._anchors.get(event.anchor or "")) is None:
                raise node.fault(f"Nothing above is marked &{event.anchor}.", "Put it in quotes.")
            node.content, node.bare = first.content, first.bare
            node.size, node.depth = first.size, first.depth
        elif event.tag:
            raise node.fault(f"YAML tags such as {event.tag} are not used.", "Put it in quotes.")
        elif isinstance(event, yaml.ScalarEvent):
            node.content, node.bare = event.value, not event.style
        elif level < MAX_DEPTH:
            children = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                children.append(self.node(inner, level + 1))
            node.size += sum(child.size for child in children)
            node.depth = 1 + max((child.depth for child in children), default=0)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node.content = children if is_list else _mapping(children)
        if level + max(node.depth, 1) > MAX_DEPTH or node.size > MAX_VALUES:
            cause = f"It is nested over {MAX_DEPTH} deep, or holds over {MAX_VALUES:,} values."
            raise node.fault(cause, "Make it simpler.")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node


def _mapping(children: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.content, str):
            raise key.fault("A key must be text.", "Put text that starts with '{' in quotes.")
        if key.content in own:
            raise key.fault(f"'{key.content}' is given twice.", "Keep one.")
        if key.content == "<<" and key.bare:
            for other in value.items():
                merged = other.entries() | merged
        else:
            value.key, value.line = key.content, key.line
            own[key.content] = value
    return merged | own

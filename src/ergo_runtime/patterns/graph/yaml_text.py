"""YAML with lines, and without surprises: `no` and `on` are words, and no key is given twice."""

import re
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError
from ...resources.header import read_text

MAX_NESTING = 64
MAX_VALUES = 500_000
"""With every alias written out."""
MAX_CHARACTERS = 16 << 20

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


class Bare(str):
    """A scalar without quotes. Only where data is wanted may it be a number, a truth or null."""


class Keys(dict[str, Any]):
    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}


def as_data(value: Any) -> Any:
    """With bare scalars read as JSON would read them."""
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_data, value))
    if not isinstance(value, Bare):
        return value
    if number := _NUMBER.fullmatch(value):
        return float(value) if number[1] or number[2] else int(value)
    return _WORDS.get(value.lower(), str(value))


def read_yaml(path: Path) -> Any:
    """Lists, `Keys` and text. None for an empty file."""
    text, builder = read_text(path), _Builder(path)
    try:
        for event in yaml.parse(text, _LOADER):
            builder.take(event)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = min(mark.line, text.rstrip().count("\n")) + 1 if mark else builder.line
        problem = getattr(error, "problem", None) or "it holds a control character"
        fix = "Check the indentation, and put text with ':' or '{{' in quotes."
        raise builder.fault(f"It is not YAML: {problem}.", fix, line) from None
    return builder.documents[0] if builder.documents else None


class _Open:
    """A list or a mapping that is being read."""

    def __init__(self, value: Any, anchor: str | None, size: tuple[int, int]) -> None:
        self.value, self.anchor, self.size_before = value, anchor, size
        self.key: str | None = None
        self.height = 1


class _Builder:
    """Works from parser events, so that neither aliases nor depth can blow it up."""

    def __init__(self, path: Path) -> None:
        self._path, self.line = path, 1
        self.documents: list[Any] = []
        self._open = [_Open(self.documents, None, (0, 0))]
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = 0

    def fault(self, cause: str, fix: str, line: int | None = None) -> InputError:
        keys = [each.key for each in self._open if each.key]
        if len(keys) > 1 and keys[0].lower() == "nodes":
            cause = f"Node '{keys[1]}': {cause}"
        return InputError(cause, fix, path=self._path, line=line or self.line, code="bad-graph")

    def take(self, event: Any) -> None:
        self.line, size = event.start_mark.line + 1, (self._values, self._characters)
        if getattr(event, "tag", None):
            raise self.fault(f"The tag '{event.tag}' is not supported.", "Use quotes for text.")
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value), 0)
            self._add(event.value if event.style else Bare(event.value), event.anchor, size, 0)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.fault(f"'*{event.anchor}' names nothing above it.", "Put it in quotes.")
            value, values, characters, height = self._anchors[event.anchor]
            self._count(values, characters, height)
            self._add(value, None, size, height)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._count(1, 0, 1)
            value = Keys(self.line) if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_Open(value, event.anchor, size))
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            self._add(closed.value, closed.anchor, closed.size_before, closed.height)
        elif isinstance(event, yaml.DocumentStartEvent) and self.documents:
            raise self.fault("A second document begins here.", "Keep one graph in a file.")

    def _count(self, values: int, characters: int, height: int) -> None:
        self._values += values
        self._characters += characters
        if len(self._open) + height > MAX_NESTING:
            raise self.fault(f"It nests deeper than {MAX_NESTING} levels.", "Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB"
            raise self.fault(f"With its aliases written out, it is over {limits}.", "Use fewer.")

    def _add(self, value: Any, anchor: str | None, before: tuple[int, int], height: int) -> None:
        if anchor:
            size = (self._values - before[0], self._characters - before[1])
            self._anchors[anchor] = (value, *size, height)
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is not None:
            parent.value[parent.key], parent.key = value, None
        elif not isinstance(value, str):
            raise self.fault("A key is not text.", "Put text that begins with '{{' in quotes.")
        elif value in parent.value:
            first = parent.value.lines[value]
            raise self.fault(f"'{value}' is given twice.", f"The first is on line {first}.")
        else:
            parent.key = str(value)
            parent.value.lines[parent.key] = self.line

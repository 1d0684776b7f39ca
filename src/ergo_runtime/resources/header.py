"""Splitting a Markdown file into its frontmatter and body. Every scalar is read as a string."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import frontmatter
import yaml
from msgspec import Struct

from ..errors import InputError

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 16

Value = str | list["Value"] | dict[str, "Value"]

_FENCE = re.compile(r"^-{3,}[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?([A-Za-z][\w-]*)["']?[ \t]*:(?=\s|$)""", re.MULTILINE)
_STRAY_KEY = re.compile(r"""\n[ \t]*["']?([\w-]+)["']?[ \t]*:""")
_LIMIT_LIKE = re.compile(r"^tools?$|[a-z_-](?:Tool|tool)s$|^tools[_-]|^permissions?$|^read.?only$")
_NAMES = re.compile(r"\*(?:[ \t]*,[\w ,*-]*)?")  # `*` would be a YAML alias
_NAME = re.compile(r"[^\[{'\"\n][^\n]*")
_PROSE_KEYS = ("description", "argument-hint")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Document(Struct, frozen=True):
    values: dict[str, Value]
    """By key, in lower case with `-` for `_`."""
    lines: dict[str, int]
    body: str
    loose: str | None = None
    """The first key whose value was not valid YAML, and was taken as it stands."""


class _Fault(Exception):
    def __init__(self, cause: str, line: int) -> None:
        self.cause, self.line = cause, line


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    line = None
    try:
        # Without O_NONBLOCK, opening a pipe would wait for ever.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                cause, fix = "It is not a regular file.", "Remove it."
            elif status.st_size > limit:
                cause, fix = f"The file is larger than {limit >> 20} MiB.", "Shorten it."
            else:
                return file.readall().decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        cause, fix = "The file is not UTF-8.", "Save it as UTF-8."
        line = error.object.count(b"\n", 0, error.start) + 1
    except OSError as error:
        cause, fix = f"{error.strerror}.", "Check the file."
    raise InputError(cause, fix, path=path, line=line, code="unreadable")


def read_document(
    path: Path, known_keys: frozenset[str], strict_keys: frozenset[str]
) -> Document | None:
    """None if the file has no frontmatter. A strict key is read as valid YAML, or not at all."""
    text = read_text(path)
    blank_lines = text.count("\n", 0, len(text) - len(text.lstrip()))
    if not _FENCE.match(text.lstrip()):
        return None
    handler: Any = _Handler(known_keys, strict_keys, blank_lines)
    try:
        values, body = frontmatter.parse(text, handler=handler)
    except _Fault as fault:
        raise InputError(
            f"The frontmatter is broken: {fault.cause}.",
            "Write one 'key: value' a line, between two '---' lines.",
            path=path,
            line=fault.line + blank_lines,
            code="broken-frontmatter",
        ) from None
    return Document(cast("dict[str, Value]", values), handler.lines, body, handler.loose)


class _Handler:
    """For python-frontmatter, whose own handler takes a broken header for an empty one."""

    def __init__(
        self, known_keys: frozenset[str], strict_keys: frozenset[str], lines_before: int
    ) -> None:
        self._known_keys, self._strict_keys = known_keys, strict_keys
        self._lines_before = lines_before
        self.lines: dict[str, int] = {}
        self.loose: str | None = None

    def split(self, text: str) -> tuple[str, str]:
        parts = _FENCE.split(text, 2)
        if len(parts) < 3:
            raise _Fault("its closing '---' is missing", 1)
        return parts[1], parts[2]

    def load(self, header: str) -> dict[str, Value]:
        try:
            pairs = _pairs(header, 1)
        except yaml.YAMLError:
            pairs = [pair for section in self._sections(header) for pair in self._read(*section)]
        values: dict[str, Value] = {}
        for written, value, line in pairs:
            key = _normal(written)
            if key not in values:
                values[key], self.lines[key] = value, line + self._lines_before
            elif key in self._strict_keys or (key == "name" and not self.loose):
                raise _Fault(f"'{written}' is given twice", line)
        return values

    def _sections(self, header: str) -> Iterator[tuple[str, int]]:
        """Cut before each key in column 0. In prose, `user:` and the like are not keys."""
        start, line, in_prose = 0, 1, False
        for found in _KEY.finditer(header):
            key = _normal(found[1])
            if key in self._known_keys or not in_prose:
                yield header[start : found.start()], line
                line += header.count("\n", start, found.start())
                start, in_prose = found.start(), key in _PROSE_KEYS
        yield header[start:], line

    def _read(self, text: str, line: int) -> list[tuple[str, Value, int]]:
        """People write values that aren't YAML. Take those as they stand, where that is safe."""
        written, _, rest = (part.strip() for part in text.partition(":"))
        key = _normal(written := written.strip("'\""))
        try:
            pairs = _pairs(text, line)
            if len(pairs) <= 1 or key not in _PROSE_KEYS:
                return pairs
        except yaml.YAMLError as error:
            strict = key in self._strict_keys and not _NAMES.fullmatch(rest)
            if strict or not _KEY.match(text) or (key == "name" and not _NAME.fullmatch(rest)):
                mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
                problem = getattr(error, "problem", None) or "it holds a control character"
                last = text.rstrip().count("\n")  # an unclosed value is noticed only past its end
                raise _Fault(problem, line + min(mark.line if mark else 0, last)) from None
        # A tool limit that was swallowed would leave the agent with more tools.
        for stray in _STRAY_KEY.finditer(text):
            if _LIMIT_LIKE.search(stray[1]) and self._strict_keys:
                cause = f"'{stray[1]}:' is indented, misspelt, or lacks a space after it"
                raise _Fault(cause, line + text.count("\n", 0, stray.end()))
        self.loose = self.loose or key
        return [(written, rest, line)]


def _normal(key: str) -> str:
    return key.lower().replace("_", "-")


def _pairs(text: str, first_line: int) -> list[tuple[str, Value, int]]:
    """The top mapping. Built from parser events, so neither aliases nor depth can blow it up."""
    open_nodes: list[list[tuple[Value, int]]] = [[]]
    for event in yaml.parse(text, _LOADER):
        mark: Any = event.start_mark
        line = first_line + mark.line
        if isinstance(event, yaml.ScalarEvent):
            open_nodes[-1].append((event.value, line))
        elif isinstance(event, yaml.AliasEvent):
            raise yaml.MarkedYAMLError(None, None, "aliases are not supported", mark)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([])
            if len(open_nodes) - 1 > MAX_NESTING:
                raise _Fault(f"it nests deeper than {MAX_NESTING} levels", line)
        elif isinstance(event, yaml.SequenceEndEvent):
            items = [value for value, _ in open_nodes.pop()]
            open_nodes[-1].append((items, line))
        elif isinstance(event, yaml.MappingEndEvent):
            nodes = open_nodes.pop()
            pairs = [
                (str(k), v, at) for (k, at), (v, _) in zip(nodes[::2], nodes[1::2], strict=True)
            ]
            if len(open_nodes) == 1:
                return pairs
            mapping = {key: value for key, value, _ in pairs}
            if len(mapping) < len(pairs):
                raise _Fault("a nested key is given twice", pairs[0][2])
            open_nodes[-1].append((mapping, line))
    if open_nodes[0]:
        raise yaml.MarkedYAMLError(problem="it is not a list of keys")
    return []

"""What a case may say of a text, a JSON value, a call or a delegation."""

import re
from dataclasses import dataclass
from typing import Any

from ...resources.document import Node
from ...text import excerpt, json_text

_TESTS = ("equals", "contains", "lacks", "matches")


def shown(value: Any) -> str:
    return excerpt(json_text(value), 600)


@dataclass(frozen=True, slots=True)
class TextMatch:
    tests: tuple[tuple[str, str], ...]

    @classmethod
    def read(cls, node: Node) -> "TextMatch":
        if not isinstance(node.content, dict):
            return cls((("equals", node.text()),))
        parts = [(key, n) for key, value in node.fields(*_TESTS).items() for n in value.items()]
        if not parts or any(key != "equals" and not part.text() for key, part in parts):
            raise node.fault("This would match any text.", "Say what the text must have.")
        for part in (part for key, part in parts if key == "matches"):
            read_regex(part)
        return cls(tuple((key, part.text()) for key, part in parts))

    def fits(self, text: Any) -> bool:
        return isinstance(text, str) and all(_passes(text, *test) for test in self.tests)

    def __str__(self) -> str:
        return " and ".join(f"{key} {shown(wanted)}" for key, wanted in self.tests)


def read_regex(node: Node) -> re.Pattern[str]:
    try:
        return re.compile(node.text())
    except (re.error, RecursionError, OverflowError) as error:
        raise node.fault(f"This is not a regular expression: {error}.") from None


def _passes(text: str, test: str, wanted: str) -> bool:
    if test == "equals":  # whether a YAML text ends in a newline depends on how it is written
        return text.removesuffix("\n") == wanted.removesuffix("\n")
    if test == "matches":
        return re.search(wanted, text) is not None
    return (wanted in text) == (test == "contains")


def value_fits(wanted: Node, value: Any) -> bool:
    """A mapping names only the keys that matter. Where the value is text, it holds text's tests."""
    content = wanted.content
    if isinstance(value, str) and isinstance(content, dict):
        is_test = content and content.keys() <= set(_TESTS)
        return bool(is_test) and TextMatch.read(wanted).fits(value)
    if isinstance(content, dict):
        return isinstance(value, dict) and all(
            key in value and value_fits(node, value[key]) for key, node in content.items()
        )
    if isinstance(content, list):
        alike = isinstance(value, list) and len(value) == len(content)
        return alike and all(map(value_fits, content, value))
    plain = wanted.value()
    return bool(plain == value) and isinstance(plain, bool) == isinstance(value, bool)


def read_value(node: Node) -> Node:
    """Raises now for what would fail in `value_fits`."""
    content = node.content
    if isinstance(content, str):
        node.value()
    elif isinstance(content, list):
        for item in content:
            read_value(item)
    else:
        for item in content.values():
            read_value(item)
        texts = (isinstance(n.content, str) and not n.is_null for n in content.values())
        if content and content.keys() <= set(_TESTS) and all(texts):
            TextMatch.read(node)
    return node


@dataclass(frozen=True, slots=True)
class Pattern:
    """Names that a thing must have, and tests of its other attributes."""

    node: Node
    names: dict[str, str]
    texts: dict[str, TextMatch]
    arguments: Node | None

    @classmethod
    def read(cls, node: Node, first: str, *others: str) -> "Pattern":
        """A bare name stands for the `first` key, which can't be left out."""
        fields = {first: node} if isinstance(node.content, str) else node.fields(first, *others)
        if first not in fields:
            raise node.fault(f"'{first}' is missing.", f"Add '{first}: NAME'.")
        names, texts = {}, {}
        for key, value in fields.items():
            if key in ("result", "error", "task", "text"):
                texts[key] = TextMatch.read(value)
            elif key != "arguments":
                names[key] = value.text().lower()
        if arguments := fields.get("arguments"):
            read_value(arguments).entries()
        return cls(node, names, texts, arguments)

    def fits(self, thing: Any) -> bool:
        return (
            all(getattr(thing, key).lower() == name for key, name in self.names.items())
            and all(match.fits(getattr(thing, key)) for key, match in self.texts.items())
            and (self.arguments is None or value_fits(self.arguments, thing.arguments))
        )

    def __str__(self) -> str:
        return shown(self.node.value())

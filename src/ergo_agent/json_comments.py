"""Writing a changed document back into JSON that has // comments, as models.json may."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*+"'
_BLANK = re.compile(r"(?:\s|//[^\n]*)*+")
_SCALAR = re.compile(_STRING + r"|[\w.+-]+")
_REMARK = re.compile(r"(?:[ \t]*//[^\n]*)?")


@dataclass
class _Node:
    value: Any = None
    text: str = ""
    children: dict[str | int, "_Node"] = field(default_factory=dict)
    closing: str = ""
    """What follows its last child."""
    lead: str = ""
    """The comments above it, and its key."""
    remark: str = ""
    """The comment at the end of its line."""


def has_comments(text: str) -> bool:
    return "//" in re.sub(_STRING, "", text)


def rewritten(text: str, document: Any, indent: str) -> str:
    """`text` must be valid, with LF line ends. A comment goes only with its own entry."""
    start = _past_blanks(text, 0)
    root, end = _parsed(text, start) if start < len(text) else (None, start)
    above = text[:start] if root else text.rstrip() + "\n"
    return above + _written(root, document, "", indent) + (text[end:] or "\n")


def _past_blanks(text: str, at: int) -> int:
    return at + len(_taken(_BLANK, text, at))


def _taken(pattern: re.Pattern[str], text: str, at: int) -> str:
    return found[0] if (found := pattern.match(text, at)) else ""


def _parsed(text: str, start: int) -> tuple[_Node, int]:
    if text[start] not in "{[":
        scalar = _taken(_SCALAR, text, start)
        return _Node(json.loads(scalar), scalar), start + len(scalar)
    node, at, is_object = _Node(), start + 1, text[start] == "{"
    while text[first := _past_blanks(text, at)] not in "}]":
        if text[first] == ",":  # a last comma, with nothing before it
            at = first + 1
            continue
        key: str | int = len(node.children)
        if is_object:
            name, colon = _parsed(text, first)
            key, first = name.value, _past_blanks(text, _past_blanks(text, colon) + 1)
        child, end = _parsed(text, first)
        child.lead, at = text[at:first], end
        if text[comma := _past_blanks(text, end)] == ",":
            child.remark, at = text[end:comma].rstrip(), comma + 1
        remark = _taken(_REMARK, text, at)
        child.remark, at = child.remark + remark, at + len(remark)
        node.children[key] = child
    values = {key: child.value for key, child in node.children.items()}
    node.value = values if is_object else list(values.values())
    node.text, node.closing = text[start : first + 1], text[at:first]
    return node, first + 1


def _written(old: _Node | None, value: Any, margin: str, indent: str) -> str:
    if old and old.value == value:
        return old.text
    if not (old and isinstance(value, dict | list) and type(old.value) is type(value)):
        return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", f"\n{margin}")
    is_object, inner = isinstance(value, dict), margin + indent
    items = value.items() if isinstance(value, dict) else enumerate(value)
    alike = {repr(child.value): child for child in old.children.values()}
    parts = ["{" if is_object else "["]
    for place, (key, item) in enumerate(items, 1):
        child = old.children.get(key) if is_object else alike.get(repr(item))
        label = f"{json.dumps(key, ensure_ascii=False)}: " if is_object else ""
        parts += [
            child.lead if child else f"\n{inner}{label}",
            _written(child, item, inner, indent),
        ]
        parts += ["," if place < len(value) else "", child.remark if child else ""]
        if child and child.remark:
            parts.append("\r")  # which the text can't hold
    parts += [old.closing if "\n" in old.closing else f"\n{margin}", "}" if is_object else "]"]
    # Whatever now follows a comment must begin a line.
    return re.sub("\r\n?", "\n", "".join(parts))

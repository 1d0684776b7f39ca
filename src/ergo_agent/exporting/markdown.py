"""A transcript as Markdown that loads nothing and can't be broken out of."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from markdown_it import MarkdownIt

from ergo_runtime.text import printable

from ..views.literal import fenced
from .transcript import Item, body, file_label

_parser = MarkdownIt("commonmark").enable("table")


def markdown(title: str, facts: Mapping[str, str], items: Sequence[Item]) -> str:
    listed = "\n".join(f"- {name}: {_inline(value)}" for name, value in facts.items())
    blocks = chain([f"# {_inline(title)}", listed], _blocks(items))
    return "\n".join(f"{printable(block, keep_direction=True)}\n" for block in blocks)


def _blocks(items: Sequence[Item]) -> Iterator[str]:
    for item in items:
        label = f"{item.kind} " if item.kind in ("call", "delegate") else ""
        heading = f"**{label}{_inline(item.title) or item.kind}** ({item.seq})"
        if item.kind == "note":
            yield f"{heading} {_inline(item.text)}".rstrip()
        else:
            yield heading
            if text := body(item):
                prose = item.kind in ("assistant", "thinking", "summary") and _is_inert(text)
                yield _quoted(text) if prose else fenced(text, "text")
        if item.diff:
            yield fenced(item.diff, "diff")
        yield from (_inline(file_label(file)) for file in item.files)
        if item.items:
            yield _quoted("\n\n".join(_blocks(item.items)))


def _is_inert(text: str) -> bool:
    """No HTML, no image, and no definition that could make one of another message's text."""
    if "<" not in (quoted := _quoted(text)) and "[" not in quoted:
        return True  # all three need one of these, and parsing is nine tenths of an export
    found: dict[str, object] = {}
    tokens = _parser.parse(quoted, found)
    kinds = {inner.type for token in tokens for inner in (token, *(token.children or ()))}
    return not kinds & {"html_block", "html_inline", "image"} and not found.get("references")


def _quoted(text: str) -> str:
    lines = printable(text, keep_direction=True).split("\n")
    return "\n".join(f"> {line}" if line else ">" for line in lines)


def _inline(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#|~]", r"\\\g<0>", " ".join(text.split()))

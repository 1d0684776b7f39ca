"""Changes to the text that reaches a model: instructions, harnesses, skills, templates, graphs."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from ergo_agent.graphs import read_graphs
from ergo_runtime.permissions.rules import relative_to
from ergo_runtime.permissions.workspace import is_secret_name
from ergo_runtime.resources.harness import DEFAULT_HARNESS
from ergo_runtime.resources.root import Root
from ergo_runtime.text import well_formed
from ergo_runtime.tools.diffs import unified_diff

from ..checking.contents import read_content, skill_files

Item = TypeVar("Item")


class PromptChange(msgspec.Struct, frozen=True):
    kind: str
    name: str
    diff: str


def prompt_changes(old: Sequence[Root], new: Sequence[Root]) -> list[PromptChange]:
    before, after = dict(_texts(old)), dict(_texts(new))
    changes: list[PromptChange] = []
    harnesses: dict[tuple[str | None, str | None], str] = {}
    for kind, name in sorted(before.keys() | after.keys(), key=lambda key: key[1]):
        was, now = before.get((kind, name)), after.get((kind, name))
        if was == now or (kind == "harness" and {was, now} == {None, DEFAULT_HARNESS.strip()}):
            continue
        if kind == "harness" and (first := harnesses.setdefault((was, now), name)) != name:
            diff = f"{name} changes just as {first} does.\n"
        elif now is None:
            diff = f"{name} is removed.\n"
        else:
            diff = unified_diff(name, None if was is None else _lines(was), _lines(now))
        changes.append(PromptChange(kind, well_formed(name), well_formed(diff)))
    return changes


def _lines(text: str) -> bytes:
    return well_formed(f"{text}\n").encode()


def _texts(roots: Sequence[Root]) -> Iterator[tuple[tuple[str, str], str]]:
    """Named by what they are, so that moving a file changes nothing."""
    for key, _, profile in numbered(roots, lambda root: root.agents.usable):
        harness = DEFAULT_HARNESS if profile.harness is None else profile.harness
        for kind, text in (
            ("description", profile.description),
            ("harness", harness.strip()),
            ("instructions", profile.instructions),
        ):
            yield (kind, f"agents/{key}/{kind}"), text
    for key, root, template in numbered(roots, lambda root: root.templates.usable):
        yield ("template", f"templates/{key}"), _shown(template.path, root)
    for key, root, graph in numbered(roots, lambda root: read_graphs(root).usable):
        yield ("graph", f"graphs/{key}"), _shown(graph.path or "", root)
    for key, root, skill in numbered(roots, lambda root: root.skills.usable):
        for path in skill_files(skill.path):
            name = os.path.relpath(path, os.path.dirname(skill.path))
            yield ("skill", f"skills/{key}/{name}"), _shown(path, root)


def numbered(
    roots: Sequence[Root], items: Callable[[Root], dict[str, Item]]
) -> Iterator[tuple[str, Root, Item]]:
    """A later root's `name` is `name~2`: it is hidden from Ergo, but not from its own harness."""
    seen: Counter[str] = Counter()
    for root in roots:
        for key, item in items(root).items():
            seen[key] += 1
            yield key if seen[key] == 1 else f"{key}~{seen[key]}", root, item


def _shown(path: str, root: Root) -> str:
    """A diff may end up in a public log, so it holds no secret, and nothing from outside."""
    inside = relative_to(real := os.path.realpath(path), str(root.real_path))
    if inside is None or not os.path.isfile(real):
        link = (
            f"a link to {os.readlink(path)}" if os.path.islink(path) else "not a file of its root"
        )
        return f"[It is {link}.]"
    secret = is_secret_name(inside) or is_secret_name(os.path.basename(path))
    if not secret and (content := read_content(path)) is not None:
        return content.decode("utf-8-sig", "backslashreplace").replace("\r\n", "\n").rstrip("\n")
    with Path(path).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"[It is {'secret' if secret else 'binary or very large'}, with SHA-256 {digest}.]"

"""Reads `guards.txt`."""

from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]


class Guard(NamedTuple):
    id: str
    about: str
    source: Path
    snippet: str
    replacement: str
    test: str
    raises: str
    """The exception that is the mistake itself, if the test ends in that."""

    def __str__(self):
        return f"{self.id} {self.about}"

    def removed_from(self, text):
        count = text.count(self.snippet)
        assert count == 1, f"{self}: its snippet occurs {count} times in {self.source}"
        return text.replace(self.snippet, self.replacement)


def guards():
    blocks = Path(__file__).with_name("guards.txt").read_text("utf-8").strip().split("\n\n")
    return [_guard(*block.split("\n")) for block in blocks if not block.startswith("#")]


def _guard(title, source, removed, added, check):
    key, about = title.split(" ", 1)
    test, _, raises = check.strip().partition(" raises ")
    snippet, replacement = removed.removeprefix("  - "), added.removeprefix("  +").strip()
    path = REPOSITORY / "src" / source.strip()
    return Guard(key, about, path, snippet, replacement, f"tests/{test}", raises)

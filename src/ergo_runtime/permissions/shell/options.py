"""Reading a command's options by an allowlist."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from .words import UNKNOWN, Match


@dataclass(slots=True)
class Arguments:
    options: dict[str, list[str]] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    spelt: list[list[str]] = field(default_factory=list)
    """The options as they were given, each with its value if that is a word of its own."""
    others: list[str] = field(default_factory=list)
    """The other words: the operands, and `--`."""

    def has(self, names: str) -> bool:
        return any(name in self.options for name in names.split())

    def values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self.options.get(name, ())]


@cache
def _table(allowed: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for entry in allowed.split():
        name = entry.rstrip("=?")
        names = [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]
        table |= dict.fromkeys(names, entry[len(name) :])
    return table


def parse(allowed: str, words: Sequence[str], *, in_front: bool = False) -> Arguments | None:
    """None unless each option is allowed, and spelt in full.

    Args:
        allowed: As in `-abc -de= -f? --long --valued=`. `=` takes a value, `?` takes one only if it
            is attached, and `-#` stands for a number such as `-20`.
        in_front: The first operand ends the options, as for a program that runs another.
    """
    table, found, rest = _table(allowed), Arguments(), iter(words)
    for word in rest:
        if UNKNOWN in word or (isinstance(word, Match) and word.startswith("-")):
            return None
        if word == "--" or word == "-" or not word.startswith("-"):
            taken = [word, *(rest if word == "--" or in_front else ())]
            found.operands += taken[word == "--" :]
            found.others += taken
            continue
        if re.match(r"-[\w.#]{64}", word):  # no bundle of options is so long
            return None
        found.spelt.append([word])
        if "-#" in table and re.fullmatch(r"-\d+", word):
            continue
        while word:
            if word.startswith("--"):
                name, attached, value = word.partition("=")
                word = ""
            else:
                name, attached, value = word[:2], word[2:], word[2:]
                word = f"-{value}" if value and table.get(name) == "" else ""
            if name not in table or word.startswith("--"):
                return None
            if table[name] == "=" and not attached:
                value = next(rest, UNKNOWN)
                if UNKNOWN in value or isinstance(value, Match):
                    return None
                found.spelt[-1].append(value)
            found.options.setdefault(name, []).append(value)
    return found

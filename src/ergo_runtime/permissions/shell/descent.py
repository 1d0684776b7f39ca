"""The files that a search would open: all of them, and perhaps more."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import translate

from ...tools.globs import MAX_IGNORE_BYTES, Globs, bytewise, ignore_rules
from .limits import Budget
from .reading import Search

_Rules = list[tuple[int, Globs]]
"""Innermost first, each with the length of its folder's prefix in a path."""


def descend(start: str, search: Search, files: Budget) -> Iterator[tuple[str, bool]]:
    """Each file below a resolved folder, and whether it is a link that the search follows."""
    wanted, skipped = _any_of(search.only), _any_of(search.skipped_files)
    skipped_folder = _any_of(search.skipped_folders)
    waiting, seen = [(start, _rules_above(start) if search.ignores else None)], {start}
    while waiting:
        folder, rules = waiting.pop()
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError:
            continue
        files.spend(len(entries))
        rules = _with_rules_in(folder, rules)
        for entry in entries:
            is_link = entry.is_symlink()
            if is_link and not search.follows_links:
                continue
            is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
            if (skipped_folder if is_folder else skipped)(entry.name):
                continue
            if not wanted(entry.name) and (
                (search.only and not is_folder) or _left_out(entry, is_folder, rules)
            ):
                continue
            if is_link or not is_folder:
                yield entry.path, is_link
            if (
                is_folder
                and (real := os.path.realpath(entry) if is_link else entry.path) not in seen
            ):
                seen.add(real)
                waiting.append((real, rules))


def _any_of(globs: Sequence[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, globs)) or "(?!)").match


def _left_out(entry: os.DirEntry[str], is_folder: bool, rules: _Rules | None) -> bool:
    for prefix_length, globs in rules or ():
        if (verdict := globs.verdict(bytewise(entry.path[prefix_length:]), is_folder)) is not None:
            return verdict
    return rules is not None and entry.name.startswith(".")


def _rules_above(start: str) -> _Rules | None:
    above = [start]
    while (parent := os.path.dirname(above[-1])) != above[-1]:
        above.append(parent)
    rules: _Rules | None = []
    for folder in reversed(above[1:]):
        rules = _with_rules_in(folder, rules, by_name_only=True)
    return rules


def _with_rules_in(folder: str, rules: _Rules | None, by_name_only: bool = False) -> _Rules | None:
    """None once nothing is sure to be left out: ripgrep's own files can bring anything back."""
    prefix = os.path.join(folder, "")
    if rules is None or any(os.path.lexists(prefix + name) for name in (".ignore", ".rgignore")):
        return None
    if os.path.lexists(f"{prefix}.git"):
        rules = [_IN_A_REPOSITORY]
    if rules and os.path.isfile(f"{prefix}.gitignore"):
        with suppress(OSError), open(f"{prefix}.gitignore", "rb") as file:
            text = file.read(MAX_IGNORE_BYTES + 1)
            if len(text) > MAX_IGNORE_BYTES:
                return None
            if by_name_only:  # above its start, ripgrep misplaces a rule that holds a path
                text = re.sub(rb"(?m)^[^!\n]*/\S.*", b"", re.sub(rb"(?m)^!.*/(?=\S)", b"!", text))
            # ripgrep expands braces here, and git doesn't.
            return None if b"{" in text else [(len(prefix), ignore_rules(text)), *rules]
    return rules


_IN_A_REPOSITORY = (0, ignore_rules(b""))
"""It matches nothing. Only below it does ripgrep obey .gitignore."""

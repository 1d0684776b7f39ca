"""A walk that finds what must be guarded. It lists again only the folders that have changed."""

import os
import pathlib
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import cache

from ..paths import content
from ..workspace import may_be_trust_store

# What holds for this name in a folder holds for all in it.
_ANY_NAME = "/\x01"


@dataclass(slots=True)
class Findings:
    hidden: list[str] = field(default_factory=list)
    locked: list[str] = field(default_factory=list)
    """The outermost only."""
    closed: list[str] = field(default_factory=list)
    """Folders that could not be looked into."""
    links: list[str] = field(default_factory=list)
    git_folders: list[str] = field(default_factory=list)
    """Those that git would take for a repository's own, whatever their name."""
    hard_linked: list[str] = field(default_factory=list)
    inodes: list[int] = field(default_factory=list)
    """One for each name of a file that may be written."""

    def add(self, other: "Findings") -> None:
        self.hidden += other.hidden
        self.locked += other.locked
        self.closed += other.closed
        self.links += other.links
        self.git_folders += other.git_folders
        self.hard_linked += other.hard_linked
        self.inodes += other.inodes


_Below = list[tuple[str, bool]]
"""Folders, each with whether it is read-only."""


class Survey:
    def __init__(
        self,
        is_hidden: Callable[[str], bool],
        is_locked: Callable[[str], bool],
        configuration: Sequence[str],
    ) -> None:
        self.is_hidden, self.is_locked = cache(is_hidden), cache(is_locked)
        self._configuration = tuple(configuration)
        self._listed: dict[tuple[str, bool], tuple[tuple[int, int], Findings, _Below]] = {}

    def walk(self, top: str, *, read_only: bool = False, skip: Container[str] = ()) -> Findings:
        found = Findings()
        if not read_only and self.is_locked(top + _ANY_NAME):
            found.locked.append(top)
        waiting = [(top, read_only or bool(found.locked))]
        while waiting:
            folder, fixed = waiting.pop()
            if folder in skip:
                continue
            try:
                here, below = self._listing(folder, fixed)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                found.closed.append(folder)
                continue
            found.add(here)
            waiting += below
        return found

    def hides(self, path: str, is_folder: bool) -> bool:
        """A folder counts by what it holds: one called `.env` is a Python environment."""
        if is_folder:
            return self.is_hidden(path + _ANY_NAME)
        return self.is_hidden(path) and not (may_be_trust_store(path) and _is_public(path))

    def _listing(self, folder: str, read_only: bool) -> tuple[Findings, _Below]:
        status = os.stat(folder + "/.")  # this also fails if it can be listed but not entered
        stamp = (status.st_ino, status.st_ctime_ns)
        if (known := self._listed.get((folder, read_only))) and known[0] == stamp:
            return known[1:]
        # A second change within one tick of the file system's clock would leave the same stamp.
        tick = 50_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
        settled = time.time_ns() - status.st_ctime_ns > tick
        listing = self._list(folder, read_only)
        if settled:
            self._listed[folder, read_only] = (stamp, *listing)
        return listing

    def _list(self, folder: str, read_only: bool) -> tuple[Findings, _Below]:
        found = Findings()
        below: _Below = []
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        if _is_git_folder(folder, entries):
            found.git_folders.append(folder)
            read_only = True
            entries.pop("objects", None)
        for entry in entries.values():
            path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
            locked = not read_only and self.is_locked(path + _ANY_NAME if is_folder else path)
            if entry.is_symlink():
                found.links.append(path)
                locked = locked or (not read_only and self._leads_to_configuration(path))
            if locked:
                found.locked.append(path)
            if self.hides(path, is_folder) or _is_socket(entry):
                found.hidden.append(path)
            elif is_folder:
                below.append((path, read_only or locked))
            elif not (read_only or locked) and entry.is_file(follow_symlinks=False):
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:
                    continue
                found.inodes.append(status.st_ino)
                if status.st_nlink > 1:
                    found.hard_linked.append(path)
        return found, below

    def _leads_to_configuration(self, link: str) -> bool:
        """Such as `.github`, which is not configuration itself."""
        return self.is_locked(link + "/agents") or any(
            place.startswith(link + "/") for place in self._configuration
        )


def _is_public(pem: str) -> bool:
    text = content(pem)
    return b"BEGIN CERTIFICATE" in text and b"PRIVATE KEY" not in text


def _is_socket(entry: os.DirEntry[str]) -> bool:
    special = not (entry.is_symlink() or entry.is_file() or entry.is_dir())
    return special and pathlib.Path(entry).is_socket()


def _is_git_folder(folder: str, names: Container[str]) -> bool:
    if "HEAD" not in names:
        return False
    head = os.path.join(folder, "HEAD")
    return not os.path.isdir(head) and (
        "commondir" in names or ("objects" in names and "refs" in names)
    )

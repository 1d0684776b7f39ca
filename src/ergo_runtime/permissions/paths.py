"""Small questions about paths."""

import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress

_MAX_LINKS = 40


def above(path: str) -> Iterator[str]:
    """The folders that hold it, innermost first."""
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def within(path: str, places: Container[str]) -> bool:
    return path in places or any(folder in places for folder in above(path))


def outermost(paths: set[str]) -> set[str]:
    return {path for path in paths if paths.isdisjoint(above(path))}


def link_text(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def follow(path: str) -> tuple[str, dict[str, str]]:
    """Where an absolute path leads, and each link on the way with its text."""
    way = list(steps(path))
    return way[-1][0], {step: text for step, text in way if text}


def steps(path: str) -> Iterator[tuple[str, str]]:
    """Each place that is looked at on the way, with its text if it is a link that is followed."""
    real, waiting, followed = "/", path.split("/")[::-1], 0
    while waiting:
        step = os.path.normpath(os.path.join(real, waiting.pop()))
        text = (link_text(step) or "") if followed < _MAX_LINKS else ""
        yield step, text
        if text:
            followed += 1
            real = "/" if text.startswith("/") else real
            waiting += text.split("/")[::-1]
        else:
            real = step


def content(path: str, limit: int = 1 << 20) -> bytes:
    """The start of a regular file, and nothing for anything else."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(limit) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else b""
    except OSError:
        return b""


def hard_links(path: str, folder: str) -> list[str] | None:
    """All the names of a file that has several, or None if some are not below this folder."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    if status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
        return []
    found, waiting = list[str](), [folder]
    while waiting and len(found) < status.st_nlink:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                # A listing has the inodes, which spares a system call for each file.
                elif entry.inode() == status.st_ino and os.path.samestat(os.lstat(entry), status):
                    found.append(entry.path)
    return found if len(found) >= status.st_nlink else None

"""What is at a path, in a form that can be stored and compared."""

import os
import stat
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Literal, NamedTuple

import msgspec

CHUNK_BYTES = 1 << 20
DIGEST_BYTES = 32

# Python's tools make these again from the sources, whenever anyone runs them.
CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})

Keep = Callable[[bytes, bytes], None]
"""Takes a chunk's digest and its data."""


class State(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Where a state is optional, None says that nothing is there."""

    kind: Literal["file", "link", "folder", "other"]
    mode: int = 0
    content: bytes = b""
    """A link's target, or the digests of a file's chunks, end to end."""
    inode: int = 0

    def digests(self) -> Iterator[bytes]:
        for start in range(0, len(self.content) if self.kind == "file" else 0, DIGEST_BYTES):
            yield self.content[start : start + DIGEST_BYTES]


class Stamp(NamedTuple):
    """While this stays the same, so does the state."""

    mode: int
    inode: int
    size: int
    modified: int
    changed: int


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(
        status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


def same(one: State | None, other: State | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.kind, one.mode, one.content) == (other.kind, other.mode, other.content)


def is_folder(state: State | None) -> bool:
    return state is not None and state.kind == "folder"


def is_cache(entry: os.DirEntry[str]) -> bool:
    return entry.name in CACHES and entry.is_dir(follow_symlinks=False)


def in_git(path: str) -> bool:
    return "/.git/" in f"/{path.lower()}/"


def read_state(
    path: str, stamp: Stamp, keep: Keep | None = None, *, folder: int | None = None
) -> State:
    """Follows no link. A file that may not be read is an error only if it has to be kept."""
    mode = stat.S_IMODE(stamp.mode)
    if stat.S_ISDIR(stamp.mode):
        return State("folder", mode)
    if stat.S_ISLNK(stamp.mode):
        return State("link", content=os.fsencode(os.readlink(path, dir_fd=folder)))
    if not stat.S_ISREG(stamp.mode):
        return State("other")
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except PermissionError:
        if keep:
            raise
        mark = sha256(f"unreadable {stamp.inode} {stamp.size} {stamp.modified}".encode())
        return State("file", mode, mark.digest(), stamp.inode)
    digests = []
    with open(descriptor, "rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            digests.append(sha256(chunk).digest())
            if keep:
                keep(digests[-1], chunk)
    return State("file", mode, b"".join(digests), stamp.inode)

"""A workspace's mark on disk: the name of an empty file.

Each new mark is a new file, so machines need no lock, which a frozen one would keep.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ergo_runtime.checkpoints.vault import sync_folder
from ergo_runtime.permissions.workspace import MARKS_FOLDER

_NAME = re.compile(r"v1-([0-9a-f]{16})-([0-9]{1,18})-[0-9a-f]{12}")
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Mark(NamedTuple):
    workspace: str
    """Random, and the same in all of one workspace's marks."""
    number: int

    @staticmethod
    def of(name: str) -> "Mark | None":
        return Mark(found[1], int(found[2])) if (found := _NAME.fullmatch(name)) else None


def shows(folder: str, name: str) -> bool:
    """By name, since a network file system may cache a listing."""
    return os.path.lexists(os.path.join(folder, MARKS_FOLDER, name))


def marks_in(folder: str) -> list[Mark]:
    with suppress(OSError), _opened(folder) as marks:
        return [mark for name in os.listdir(marks) if (mark := Mark.of(name))]
    return []


def add(folder: str, after: str | None) -> str:
    """Durably. Its random end tells apart two copies that have counted equally far."""
    last = Mark.of(after or "") or Mark(os.urandom(8).hex(), 0)
    name = f"v1-{last.workspace}-{last.number + 1}-{os.urandom(6).hex()}"
    with suppress(FileExistsError):
        os.mkdir(os.path.join(folder, MARKS_FOLDER))
        sync_folder(folder)
    with _opened(folder) as marks:
        with (
            suppress(FileExistsError),
            open(os.open(".gitignore", _NEW_FILE, 0o644, dir_fd=marks), "w") as file,
        ):
            file.write("*\n")
        os.close(os.open(name, _NEW_FILE, 0o644, dir_fd=marks))
        sync_folder(os.path.join(folder, MARKS_FOLDER))
    return name


def drop_before(folder: str, name: str) -> None:
    """Another deployment's marks stay."""
    last = Mark.of(name)
    with suppress(OSError), _opened(folder) as marks:
        for other in os.listdir(marks):
            mark = Mark.of(other)
            if last and mark and mark.workspace == last.workspace and mark.number < last.number:
                with suppress(FileNotFoundError):
                    os.unlink(other, dir_fd=marks)


def difference(folder: str, name: str) -> str:
    """Why the folder doesn't show this mark."""
    if not os.path.isdir(folder):
        return "it is missing"
    wanted, found = Mark.of(name), marks_in(folder)
    numbers = [mark.number for mark in found if wanted and mark.workspace == wanted.workspace]
    if not (wanted and numbers):
        return "it is another folder of the same name" if found else "it was made anew, or emptied"
    if max(numbers) < wanted.number:
        return "it is an older copy"
    return "it has gone on apart from the database"


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    """A link in its place is not followed: an agent may have made it."""
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(os.path.join(folder, MARKS_FOLDER), flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

"""Changing one name in one folder, which is reached without following a link."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from shutil import rmtree

from ..folders import make_private
from .state import CHUNK_BYTES, State, is_cache, read_state, stamp_of

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_PASSING = getattr(os, "O_PATH", os.O_RDONLY) | _FOLDER  # needs no right to list the folder
_WRITING = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Blocked(Exception):
    """A file or a link stands where a folder was."""


@contextmanager
def reach(path: str) -> Iterator["Place"]:
    """Raises FileNotFoundError if a folder on the way to this absolute path is gone."""
    *parents, name = path.split("/")[1:]
    folder = os.open("/", _PASSING)
    try:
        for parent in parents:
            try:
                inner = os.open(parent or ".", _PASSING, dir_fd=folder)
            except OSError as error:
                if error.errno in (errno.ENOTDIR, errno.ELOOP):
                    raise Blocked from None
                raise
            os.close(folder)
            folder = inner
        yield Place(folder, name)
    finally:
        os.close(folder)


class Place:
    def __init__(self, folder: int, name: str) -> None:
        self._folder, self._name = folder, name
        # The same on every try, so that a second one clears up after the first.
        self._draft = f".ergo-undo-{sha256(os.fsencode(name)).hexdigest()[:16]}"

    def state(self) -> State | None:
        with suppress(FileNotFoundError):
            return read_state(self._name, stamp_of(self._status()), folder=self._folder)
        return None

    def contents(self) -> list[str]:
        """Of a folder, without the caches."""
        with self._open(self._name, os.O_RDONLY | _FOLDER) as inner, os.scandir(inner) as entries:
            return [entry.name for entry in entries if not is_cache(entry)]

    def is_shared(self, old: State) -> bool:
        """Whether this is still that file and has other names, which were changed with it."""
        status = self._status()
        return stat.S_ISREG(status.st_mode) and status.st_nlink > 1 and status.st_ino == old.inode

    def has_draft(self) -> bool:
        return os.access(self._draft, os.F_OK, dir_fd=self._folder)

    def set_mode(self, mode: int) -> None:
        os.chmod(self._name, mode, dir_fd=self._folder)

    def make_folder(self, mode: int) -> None:
        with self._unlocked():
            os.mkdir(self._name, 0o700, dir_fd=self._folder)
        self.set_mode(mode)

    def make_link(self, target: bytes) -> None:
        with self._unlocked():
            self._drop_draft()
            os.symlink(target, self._draft, dir_fd=self._folder)
            self._swap()

    def write(self, chunks: Iterable[bytes], mode: int, *, in_place: bool) -> None:
        """In place, the draft proves that there is room, and marks the file as half written."""
        with self._unlocked():
            if not in_place:
                self._drop_draft()
            try:
                self._fill(
                    self._draft, os.O_CREAT | os.O_TRUNC, chunks, 0o600 if in_place else mode
                )
            except BaseException:
                self._drop_draft()
                raise
            if not in_place:
                return self._swap()
            self.set_mode(mode | 0o200)
            self._fill(self._name, 0, self._chunks(self._draft), mode)
            return self._drop_draft()

    def copy_to(self, target: Path) -> None:
        if not os.access(self._name, os.R_OK, dir_fd=self._folder):
            self.set_mode(stat.S_IMODE(self._status().st_mode) | 0o400)
        save(target, self._chunks(self._name))

    def move_to(self, target: Path) -> None:
        make_private(target.parent)
        if self._status().st_nlink == 1:
            with suppress(OSError), self._unlocked():  # it may be on another disk
                os.rename(self._name, target, src_dir_fd=self._folder)
                return target.chmod(0o600)
        self.copy_to(target)
        return self.unlink()

    def unlink(self) -> None:
        with self._unlocked():
            os.unlink(self._name, dir_fd=self._folder)

    def remove_folder(self) -> None:
        with self._open(self._name, os.O_RDONLY | _FOLDER) as inner, os.scandir(inner) as entries:
            for cache in list(filter(is_cache, entries)):
                rmtree(cache.name, dir_fd=inner)
        with self._unlocked():
            os.rmdir(self._name, dir_fd=self._folder)

    def _status(self) -> os.stat_result:
        return os.lstat(self._name, dir_fd=self._folder)

    @contextmanager
    def _open(self, name: str, flags: int) -> Iterator[int]:
        descriptor = os.open(name, flags, 0o600, dir_fd=self._folder)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _chunks(self, name: str) -> Iterator[bytes]:
        with self._open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK) as descriptor:
            yield from iter(lambda: os.read(descriptor, CHUNK_BYTES), b"")

    def _fill(self, name: str, flags: int, chunks: Iterable[bytes], mode: int) -> None:
        with self._open(name, _WRITING | flags) as descriptor:
            with open(descriptor, "wb", closefd=False) as file:
                file.writelines(chunks)
                file.truncate()
            with suppress(OSError):  # keeps the owner, if there is one and we may
                os.fchown(descriptor, (status := self._status()).st_uid, status.st_gid)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)

    def _swap(self) -> None:
        os.replace(self._draft, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def _drop_draft(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._draft, dir_fd=self._folder)

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        """A read-only folder is opened for as long as the change takes."""
        mode = stat.S_IMODE(os.fstat(self._folder).st_mode)
        if closed := not mode & 0o200:
            os.chmod(".", mode | 0o200, dir_fd=self._folder)
        try:
            yield
        finally:
            if closed:
                os.chmod(".", mode, dir_fd=self._folder)


def save(target: Path, chunks: Iterable[bytes]) -> None:
    make_private(target.parent)
    with open(os.open(target, _WRITING | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.writelines(chunks)

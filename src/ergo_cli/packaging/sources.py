"""The one way by which a root's files get into a package, so that nothing else leaks in."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ergo_runtime.errors import InputError
from ergo_runtime.permissions.rules import relative_to
from ergo_runtime.permissions.workspace import is_secret_name
from ergo_runtime.resources.header import read_text

MAX_ENTRIES = 100_000
MAX_BYTES = 256 << 20

# Caches, and what npm leaves out of a tarball or acts on. Either would break the hashes.
_LEFT_OUT = re.compile(
    r"__pycache__|node_modules|\.venv|\.\w+_cache|\.(?:git|hg|svn|gitignore|npmignore|DS_Store)"
    r"|CVS|npm-debug\.log|\.lock-wscript|\.wafpickle-.*|\._.*|\..*\.swp|.*\.orig",
    re.IGNORECASE,
)
_UNPORTABLE = re.compile("[*\\\\\x00-\x1f\ud800-\udfff]")


class File(NamedTuple):
    data: bytes
    executable: bool = False


class Sources:
    """The files of one resource root."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._real_root = os.path.realpath(root)
        self._entries = self._bytes = 0

    def check(self, path: str | Path) -> None:
        """Refuses what comes from outside the root, or is secret by either of its names."""
        real = os.path.realpath(path)
        inside = relative_to(real, self._real_root)
        if inside is None:
            cause = f"It is reached by a link that leaves its root, to {real}."
            raise InputError(cause, f"Put a copy inside {self.root} instead.", path=path)
        if is_secret_name(inside) or is_secret_name(str(path).removeprefix(str(self.root))):
            cause = "It is a secret file, or a link to one, and a package is made to be shared."
            raise InputError(cause, "Move it out of what is packaged.", path=path)

    def check_file(self, path: Path) -> None:
        self.check(path)
        if not path.is_file():
            raise InputError("It is not a regular file.", "Remove or replace it.", path=path)

    def read(self, path: Path, *, text: bool) -> File:
        """Text loses its BOM and CRLF. Anything else is kept byte for byte."""
        self.check_file(path)
        if _UNPORTABLE.search(path.relative_to(self.root).as_posix()):
            raise InputError("An npm package can't hold this name.", "Rename it.", path=path)
        status = path.stat()
        self._bytes += status.st_size
        check_size(self._bytes, path)
        if text:
            return File(read_text(path).encode())
        try:
            return File(path.read_bytes(), bool(status.st_mode & stat.S_IXUSR))
        except OSError as error:
            raise InputError(f"{error.strerror}.", "Check the file.", path=path) from None

    def children(self, folder: Path) -> list[Path]:
        if not folder.is_dir():
            return []
        self.check(folder)
        if Path(os.path.realpath(folder.parent)).is_relative_to(os.path.realpath(folder)):
            raise InputError("It is a link to a folder above it.", "Remove it.", path=folder)
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            raise InputError(f"{error.strerror}.", "Check the folder.", path=folder) from None
        self._entries += len(names)
        if self._entries > MAX_ENTRIES:
            cause = f"With it, there are over {MAX_ENTRIES:,} files and folders to look at."
            raise InputError(cause, "Keep large data out of the package.", path=folder)
        return [folder / name for name in names if not _LEFT_OUT.fullmatch(name)]

    def files_under(self, folder: Path) -> Iterator[Path]:
        for path in self.children(folder):
            yield from self.files_under(path) if path.is_dir() else [path]


def check_size(total: int, last: Path | None = None) -> None:
    if total > MAX_BYTES:
        cause = f"The files to copy come to over {MAX_BYTES >> 20} MiB."
        raise InputError(cause, "Keep large data out of the package.", path=last)


def write_files(files: Mapping[str, File], folder: Path) -> None:
    for parent in {"", *map(os.path.dirname, files)}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, file in files.items():
        opener = partial(os.open, mode=0o777 if file.executable else 0o666)
        with open(f"{folder}/{name}", "xb", opener=opener) as stream:
            stream.write(file.data)

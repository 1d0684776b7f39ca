"""Writing a stranger's files into a scratch folder, and nowhere else."""

import gzip
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from ergo_runtime.errors import InputError
from ergo_runtime.text import excerpt

MAX_ENTRIES = 200_000
MAX_BYTES = 1 << 30
MAX_DEPTH = 64
MAX_RATIO = 200
ANY_RATIO_BYTES = 64 << 20

_MAX_LINK_BYTES = 4096
_HEADER_BYTES = 4096  # a tar entry's headers and padding, generously
_SPARE_BYTES = 16 << 20  # for a long header, and the padding at the end
_APPLE_METADATA = re.compile(r"(?:^|/)(?:__MACOSX(?:/|$)|\._)")
_FIX = "Nothing was taken from it. Tell its author."


class Allowance:
    """What an archive of this size may hold."""

    def __init__(self, packed_bytes: int) -> None:
        self._limit = min(MAX_BYTES, max(ANY_RATIO_BYTES, packed_bytes * MAX_RATIO))
        self.entries = self.bytes = 0

    def admit(self, name: str, size: int) -> None:
        """Each entry is admitted before it is written."""
        parts = re.split(r"[/\\]", name)
        if re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
            raise _refusal(name, "is an absolute path")
        if ".." in parts:
            raise _refusal(name, "has '..' in its path")
        if len(parts) > MAX_DEPTH or "\0" in name or size < 0:
            raise _refusal(name, f"is malformed, or over {MAX_DEPTH} folders deep")
        self.entries += 1
        self.bytes += size
        if self.entries > MAX_ENTRIES:
            raise _refusal(name, f"takes it past {MAX_ENTRIES:,} files and folders")
        if self.bytes > self._limit:
            raise _refusal(name, f"makes it expand to over {self._limit >> 20} MiB")


class Unpacker(Allowance):
    """Links are made last, so nothing is ever written through one."""

    def __init__(self, target: Path, packed_bytes: int) -> None:
        super().__init__(packed_bytes)
        target.mkdir()
        self._target, self._links = target, dict[Path, str]()

    def file(self, name: str, stream: IO[bytes], size: int, mode: int) -> None:
        skipped = _APPLE_METADATA.search(name)
        with self._placing(name) as path, open(os.devnull if skipped else path, "wb") as file:
            while size:
                if not (chunk := stream.read(min(size, 1 << 20))):
                    raise _refusal(name, "is cut short")
                size -= file.write(chunk)
            if mode & stat.S_IXUSR and not skipped:
                path.chmod(0o755)

    def link(self, name: str, to: str) -> None:
        if os.path.isabs(to) or "\0" in to:
            raise _refusal(name, "is a link that leaves it")
        with self._placing(name) as path:
            self._links[path] = to

    def link_from(self, name: str, stream: IO[bytes], size: int) -> None:
        if size > _MAX_LINK_BYTES:
            raise _refusal(name, "is a link to a path that is too long")
        self.link(name, os.fsdecode(stream.read(size)))

    def copy(self, name: str, original: str, mode: int) -> None:
        """In place of a hard link."""
        path = self._target / original
        if os.path.isabs(original) or ".." in path.parts or not os.path.isfile(path):
            raise _refusal(name, "is a link that leaves it")
        self.admit(name, size := path.stat().st_size)
        with path.open("rb") as stream:
            self.file(name, stream, size, mode)

    def finish(self) -> None:
        names = {path: str(path.relative_to(self._target)) for path in self._links}
        for path, to in self._links.items():
            with self._placing(names[path]):
                path.symlink_to(to)
        for path, name in names.items():
            try:
                inside = Path(os.path.realpath(path)).is_relative_to(self._target)
            except RecursionError:
                inside = False
            if not inside:
                raise _refusal(name, "is a link that leaves it")

    @contextmanager
    def _placing(self, name: str) -> Iterator[Path]:
        path = self._target / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            raise _refusal(name, "clashes with a link, file or folder of the same name") from None


def unpack_archive(archive: Path, target: Path) -> None:
    """A tar, gzipped or not, or a zip: told by content."""
    unpacker = Unpacker(target, archive.stat().st_size)
    try:
        with archive.open("rb") as file:
            magic = file.peek(4)[:4]
            if magic in (b"PK\3\4", b"PK\5\6"):
                _unzip(file, unpacker)
            else:
                _untar(gzip.GzipFile(fileobj=file) if magic[:2] == b"\x1f\x8b" else file, unpacker)
    except (
        *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error),
        *(EOFError, RuntimeError, ValueError),  # cut short; encrypted or nested; bad headers
    ) as error:
        cause = f"It is not a whole tar, tgz or zip archive: {error}."
        raise InputError(cause, "Get a fresh copy.") from None
    unpacker.finish()


class _Metered:
    """tarfile reads a header whole, however long it claims to be."""

    def __init__(self, stream: Any, unpacker: Unpacker) -> None:
        self._stream, self._unpacker, self._count = stream, unpacker, 0

    def read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        self._count += len(data)
        admitted = self._unpacker.bytes + self._unpacker.entries * _HEADER_BYTES
        if self._count > admitted + _SPARE_BYTES:
            cause = f"It expands to over {_SPARE_BYTES >> 20} MiB that belong to no file."
            raise InputError(cause, _FIX)
        return data


def _untar(stream: Any, unpacker: Unpacker) -> None:
    metered = _Metered(stream, unpacker)
    with tarfile.open(fileobj=cast("IO[bytes]", metered), mode="r|", encoding="utf-8") as tar:
        for entry in tar:
            unpacker.admit(entry.name, entry.size)
            if entry.issym():
                unpacker.link(entry.name, entry.linkname)
            elif entry.islnk():
                unpacker.copy(entry.name, entry.linkname, entry.mode)
            elif entry.isfile():
                content = cast("IO[bytes]", tar.extractfile(entry))
                unpacker.file(entry.name, content, entry.size, entry.mode)
            elif not entry.isdir():
                raise _refusal(entry.name, "is not a regular file")
    while metered.read(1 << 20):  # gzip's checksum is at the very end
        pass


def _unzip(file: IO[bytes], unpacker: Unpacker) -> None:
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            unpacker.admit(entry.filename, entry.file_size)
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _refusal(entry.filename, "is compressed in a way whose size has no bound")
        for entry in archive.infolist():
            name, mode = entry.filename.replace("\\", "/"), entry.external_attr >> 16
            if name.endswith("/"):
                continue
            with archive.open(entry) as content:
                if stat.S_ISLNK(mode):
                    unpacker.link_from(name, content, entry.file_size)
                else:
                    unpacker.file(name, content, entry.file_size, mode)


def _refusal(name: str, problem: str) -> InputError:
    return InputError(f"Its entry '{excerpt(name, 200)}' {problem}.", _FIX)

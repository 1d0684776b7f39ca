"""Logs as JSONL files, private to the user. The lease is a lock that dies with its process."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..concurrency import in_thread
from ..errors import InputError, StoreError
from .entries import EntryBase, Header
from .store import Lease, Log, Posted, busy, fenced_off, unknown_session

_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MAX_HEADER = 1 << 16
_TAIL = 1 << 16
_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass(slots=True)
class _Writer:
    descriptor: int
    path: Path
    seq: int
    torn: bool = False
    """The file doesn't end in a newline."""
    listed: bool = True
    """Its name in the folder is on disk too."""


class FileStore:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._writers: dict[Lease, _Writer] = {}
        self._tokens = 0

    def path(self, session_id: str) -> Path:
        if not _ID.fullmatch(session_id):
            raise unknown_session(session_id)
        return self.folder / f"{session_id}.jsonl"

    async def create(self, header: Header) -> Lease:
        path = self.path(header.id)
        with _reporting(path):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            writer = _Writer(_lock(path, header.id, os.O_CREAT | os.O_EXCL), path, 0, listed=False)
            try:
                _write(writer, _encode_lines([header]))
            except OSError:
                os.close(writer.descriptor)
                path.unlink()
                raise
        return self._lease(header.id, writer)

    async def acquire(self, session_id: str) -> Lease:
        path = self.path(session_id)
        with self._open(session_id) as (_, file), _reporting(path):
            descriptor = _lock(path, session_id, 0)
            last, torn = _last_entry(file)
        return self._lease(session_id, _Writer(descriptor, path, last.seq if last else 0, torn))

    async def read(self, session_id: str) -> Log:
        from .jsonl import parse_log

        with self._open(session_id) as (header, file):
            return parse_log(header, file, self.path(session_id))

    async def append(self, entries: Sequence[EntryBase], expected_seq: int, lease: Lease) -> None:
        writer = self._writers.get(lease)
        if writer is None or writer.seq != expected_seq:
            raise fenced_off(lease)
        with _reporting(writer.path):
            _write(writer, _encode_lines(entries))
        writer.seq += len(entries)

    async def sync(self, lease: Lease) -> None:
        writer = self._writers.get(lease)
        if writer is None:
            raise fenced_off(lease)
        with _reporting(writer.path):
            await in_thread(lambda: _flush(writer))

    async def release(self, lease: Lease) -> None:
        if writer := self._writers.pop(lease, None):
            os.close(writer.descriptor)

    async def delete(self, session_id: str) -> None:
        from shutil import rmtree

        lease = await self.acquire(session_id)
        try:
            with _reporting(self.path(session_id)):
                self.path(session_id).unlink()
            rmtree(self._inbox(session_id), ignore_errors=True)
        finally:
            await self.release(lease)

    async def post(self, session_id: str, posted: Posted) -> None:
        from .file_inbox import put

        with _reporting(self.path(session_id)):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            await in_thread(lambda: put(self._inbox(session_id), posted))

    async def inbox(self, session_id: str) -> Sequence[Posted]:
        if not os.access(folder := self._inbox(session_id), os.F_OK):
            return ()
        from .file_inbox import waiting

        with _reporting(self.path(session_id)):
            return waiting(folder)

    async def discard(self, session_id: str, posted_id: str) -> None:
        from .file_inbox import remove

        with _reporting(self.path(session_id)):
            remove(self._inbox(session_id), posted_id)

    def _inbox(self, session_id: str) -> str:
        if not _ID.fullmatch(session_id):
            raise unknown_session(session_id)
        return f"{self.folder}{os.sep}{session_id}.inbox"

    def recent(self) -> Iterator[tuple[Header, EntryBase]]:
        """Each session's header and last entry, the most recently written first."""
        files = [(file.stat().st_mtime_ns, file.stem) for file in self.folder.glob("*.jsonl")]
        for _, session_id in sorted(files, reverse=True):
            with suppress(InputError), self._open(session_id) as (header, file):
                if last := _last_entry(file)[0]:
                    yield header, last

    @contextmanager
    def _open(self, session_id: str) -> Iterator[tuple[Header, BinaryIO]]:
        from .jsonl import parse_header  # a new session never needs the decoders

        path = self.path(session_id)
        if not path.is_file():
            raise unknown_session(session_id)
        with _reporting(path), path.open("rb") as file:
            header = parse_header(file.readline(_MAX_HEADER), path)
            header.id = session_id  # a copied file is a session of its own
            yield header, file

    def _lease(self, session_id: str, writer: _Writer) -> Lease:
        self._tokens += 1
        lease = Lease(session_id, self._tokens)
        self._writers[lease] = writer
        return lease


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"The session log can't be used: {error.strerror}."
        raise StoreError(cause, "Check the disk's space and permissions.", path=path) from None


def _lock(path: Path, session_id: str, flags: int) -> int:
    import fcntl

    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o600)
    try:
        # Only a new file waits: whoever holds it is a reader that will find it empty and leave.
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if flags else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        raise busy(session_id) from None
    return descriptor


def _write(writer: _Writer, lines: bytes) -> None:
    rest = memoryview(b"\n" + lines if writer.torn else lines)
    writer.torn = True
    while rest:
        rest = rest[os.write(writer.descriptor, rest) :]
    writer.torn = False


def _flush(writer: _Writer) -> None:
    os.fsync(writer.descriptor)
    if not writer.listed:
        folder = os.open(writer.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        writer.listed = True


def _last_entry(file: BinaryIO) -> tuple[EntryBase | None, bool]:
    """The last whole entry, and whether the final newline is missing. Reads only the file's end."""
    from .jsonl import parse_entry

    size, window = file.seek(0, os.SEEK_END), _TAIL
    while True:
        start = file.seek(max(0, size - window))
        lines = file.read().split(b"\n")
        last = next(filter(None, map(parse_entry, reversed(lines[1:]))), None)
        if last or not start:
            return last, lines[-1] != b""
        window *= 8

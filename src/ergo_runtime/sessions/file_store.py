"""Logs as JSONL files, private to the user. The lease is a lock that dies with its process."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from ..concurrency import in_thread
from ..errors import InputError, StoreError
from ..folders import flush_folder, make_private
from .entries import UPKEEP, EntryBase, Header
from .store import Lease, Log, Posted, busy, fenced_off, unknown_session

_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MAX_HEADER = 1 << 16
_TAIL = 1 << 13
_CLOCK_SLACK = 2  # seconds: some file systems round their times
_encode_lines = msgspec.json.Encoder().encode_lines


class _Writer(Struct):
    descriptor: int
    path: Path
    seq: int
    torn: bool = False
    """The file doesn't end in a newline."""
    listed: bool = True
    """Its name in the folder is on disk too."""


class FileStore:
    """A `Store` that keeps each session as a JSONL file in one folder."""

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
            make_private(self.folder)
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
        return self.read_sync(session_id)

    def read_sync(self, session_id: str) -> Log:
        from .jsonl import parse_log

        with self._open(session_id) as (header, file):
            return parse_log(header, file, self.path(session_id))

    def tail(self, session_id: str, offset: int) -> tuple[list[EntryBase], int]:
        """The entries from this byte on, and the offset for the next call. The first is 0."""
        from .jsonl import parse_entry

        with self._open(session_id) as (_, file):
            start = file.seek(offset) if offset else file.tell()
            whole = file.read().rpartition(b"\n")[0]  # a writer may be within a line
        return list(filter(None, map(parse_entry, whole.split(b"\n")))), start + len(whole)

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
            make_private(self.folder)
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

    async def copy(
        self, source: str, count: int, header: Header, more: Sequence[EntryBase]
    ) -> None:
        """Line by line, which keeps the entries and fields that this release doesn't know."""
        first, *lines = self.lines(source)
        fields = msgspec.json.decode(first) | msgspec.to_builtins(header)
        head = _encode_lines([fields])
        await in_thread(lambda: self.add(header.id, [head, *lines[:count], _encode_lines(more)]))

    def lines(self, session_id: str) -> list[bytes]:
        """The header and each whole entry, as they were written."""
        from .jsonl import whole_lines

        with self._open(session_id) as (_, file):
            file.seek(0)
            return whole_lines(file)

    def add(self, session_id: str, lines: Iterable[bytes]) -> None:
        """A finished log, which appears whole or not at all, and never over another."""
        import tempfile

        path = self.path(session_id)
        with _reporting(path):
            make_private(self.folder)
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".part") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
                os.link(file.name, path)
            flush_folder(self.folder)

    def files(self) -> dict[str, os.stat_result]:
        """By session id."""
        found = {}
        with suppress(FileNotFoundError), os.scandir(self.folder) as listing:
            for file in listing:
                if file.name.endswith(".jsonl"):
                    try:
                        found[file.name[:-6]] = file.stat()
                    except FileNotFoundError:  # deleted meanwhile
                        continue
        return found

    def recent(self, cwd: str | None = None) -> Iterator[tuple[Header, EntryBase]]:
        """Each session's header and last entry but for upkeep, the most recently active first."""
        from heapq import heappop, heappush

        files = [(stat.st_mtime, key) for key, stat in self.files().items()]
        held: list[tuple[tuple[float, float], str, Header, EntryBase]] = []
        for written, session_id in sorted(files, reverse=True):
            # A file is no older than its entries, so those still unread can't come before these.
            while held and -held[0][0][0] > written + _CLOCK_SLACK:
                yield heappop(held)[2:]
            with suppress(InputError, StoreError), self._open(session_id) as (header, file):
                if cwd in (None, header.cwd) and (last := _last_entry(file, but=UPKEEP)[0]):
                    heappush(held, (recency(header, last), session_id, header, last))
        for found in sorted(held):
            yield found[2:]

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


def recency(header: Header, last: EntryBase) -> tuple[float, float]:
    """Sorts the latest first. A snapshot has its origin's time, and comes after it."""
    begun = header.timestamp.timestamp()
    if last.timestamp is None or last.seq <= header.imported:
        return -begun, begun
    return -last.timestamp.timestamp(), begun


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
        flush_folder(writer.path.parent)
        writer.listed = True


def _last_entry(file: BinaryIO, but: tuple[type, ...] = ()) -> tuple[EntryBase | None, bool]:
    """The last whole entry, and whether the final newline is missing. Reads only the file's end."""
    from .jsonl import parse_entry

    size, window = file.seek(0, os.SEEK_END), _TAIL
    while True:
        start = file.seek(max(0, size - window))
        lines = file.read().split(b"\n")
        whole = filter(None, map(parse_entry, reversed(lines[1:])))
        last = next((entry for entry in whole if type(entry) not in but), None)
        if last or not start:
            return last, lines[-1] != b""
        window *= 8

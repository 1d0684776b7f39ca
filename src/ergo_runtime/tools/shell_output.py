"""A command's output: shown as it comes, kept within bounds, and saved when there is more."""

import asyncio
import codecs
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from .listing import MAX_BYTES, MAX_LINES, counted, with_notes

MAX_SAVED_BYTES = 32 * 2**20
_SAVED_PREFIX = "ergo-output-"
_MARK_LENGTH = 8
_KEEP_SECONDS = 24 * 3600
_KEEP_BYTES = 512 * 2**20
_EVENT_BYTES = 4096

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[ -/]*[0-Z\\^-~])")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|\][^\a\x1b\n]*\x1b?|[ -/]*)\Z")
_LONGEST_ESCAPE = 2048


class ShellOutput:
    def __init__(
        self,
        progress: Callable[[str], None],
        temporary_folder: str | None,
        *,
        owner: str = "",
        may_save: bool = True,
    ) -> None:
        """`owner` is the workspace, by which the room for saved output is shared."""
        self.status: int | None = None
        """The command's exit code or minus its signal, once it has one."""
        self._owner, self._may_save = owner, may_save
        self._progress, self._folder = progress, temporary_folder
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._tail = b""
        self._bytes = self._newlines = self._reported = self._events = 0
        self._timer: asyncio.TimerHandle | None = None
        self._saved: _SavedOutput | None = None

    def add(self, chunk: bytes, final: bool = False) -> None:
        text, self._unfinished = self._unfinished + self._decoder.decode(chunk, final), ""
        if "\x1b" in text:
            if found := _UNFINISHED_ESCAPE.search(text, max(0, len(text) - _LONGEST_ESCAPE)):
                text, self._unfinished = text[: found.start()], found[0]
            text = _ESCAPE.sub("", text)
        data = text.encode()
        self._bytes += len(data)
        self._newlines += data.count(b"\n")
        self._tail += data
        if self._saved:
            self._saved.add(data)
        elif self._bytes > MAX_BYTES or self._lines > MAX_LINES:
            self._saved = _SavedOutput(self._folder, self._owner, self._may_save)
            self._saved.add(self._tail)
        self._tail = self._tail[-MAX_BYTES - 1 :]
        if self._timer is None:
            # Ever slower, so that even a day of output makes only thousands of events.
            wait = 0.05 * (1 + self._events / 20)
            self._timer = asyncio.get_running_loop().call_later(wait, self._report)

    def finish(self) -> str:
        """The end of the output, with a note if that is not all of it."""
        self.add(b"", final=True)
        self._report()
        if self._saved is None:
            return self._tail.decode()
        self._saved.close()
        text = _last(self._tail, MAX_BYTES)
        lines = text.removesuffix("\n").split("\n")[-MAX_LINES:]
        return with_notes(
            "\n".join(lines),
            f"The output is cut: this is the end of {counted(self._lines, 'line')} "
            f"({self._bytes:,} bytes). {self._saved.advice(self._bytes)}",
        )

    @property
    def saved_path(self) -> str:
        return self._saved.path if self._saved else ""

    @property
    def _lines(self) -> int:
        return self._newlines + (not self._tail.endswith(b"\n"))

    def _report(self) -> None:
        if self._timer:
            self._timer.cancel()
        fresh, self._reported, self._timer = self._bytes - self._reported, self._bytes, None
        if fresh:
            self._events += 1
            gap = "[…]\n" if fresh > _EVENT_BYTES else ""
            self._progress(gap + _last(self._tail[-fresh:], _EVENT_BYTES))


def _last(data: bytes, size: int) -> str:
    """At most that many bytes, from the start of a line unless that would lose most of them."""
    if len(data) > size:
        start = len(data) - size
        data = data[data.find(b"\n", start - 1, start + size // 2) + 1 or start :]
    return data.decode(errors="ignore")


class _SavedOutput:
    """It outlasts the run, which may pause or be continued before the model reads it."""

    def __init__(self, folder: str | None, owner: str, may_save: bool) -> None:
        import hashlib
        import tempfile

        self._size, self._descriptor, self.path, self._failure = 0, -1, "", ""
        if not may_save:
            self._failure = "this run keeps nothing on disk"
            return
        try:
            folder = os.path.realpath(folder or tempfile.gettempdir())
            _remove_old(folder)
            mark = hashlib.sha256(os.fsencode(owner)).hexdigest()[:_MARK_LENGTH]
            self._descriptor, self.path = tempfile.mkstemp(".log", _SAVED_PREFIX + mark, folder)
        except OSError as error:
            self._failure = error.strerror or str(error)

    def add(self, data: bytes) -> None:
        data = data[: MAX_SAVED_BYTES - self._size]
        while data and not self._failure:
            try:
                written = os.write(self._descriptor, data)
                self._size, data = self._size + written, data[written:]
            except OSError as error:
                self._failure = error.strerror or str(error)

    def close(self) -> None:
        if self.path:
            os.close(self._descriptor)

    def advice(self, total: int) -> str:
        if not self._size:
            return f"The rest could not be saved ({self._failure}). Filter the output instead."
        part = "All of it is" if self._size == total else f"The first {self._size:,} bytes are"
        return f"{part} in {self.path} for `read` or `grep`."


def forget_saved(path: str) -> None:
    """Delete a command's saved output, and no other kind of file."""
    if _is_saved(os.path.basename(path)):
        with suppress(OSError):
            os.unlink(path)


def _is_saved(name: str) -> bool:
    return name.startswith(_SAVED_PREFIX) and name.endswith(".log")


def _remove_old(folder: str) -> None:
    """Over the cap, whoever holds the most loses their oldest, and not a quiet neighbour."""
    ours = []
    for name in os.listdir(folder):
        if _is_saved(name):
            with suppress(OSError):
                status = os.lstat(os.path.join(folder, name))
                if status.st_uid == os.getuid():
                    ours.append((time.time() - status.st_mtime, status.st_size, name))
    held: Counter[str] = Counter()
    ranked = []
    for age, size, name in sorted(ours):
        held[owner := name[: len(_SAVED_PREFIX) + _MARK_LENGTH]] += size
        ranked.append((age > _KEEP_SECONDS, held[owner], age, size, name))
    total = 0
    for expired, _, _, size, name in sorted(ranked):
        total += size
        if expired or total > _KEEP_BYTES:
            forget_saved(os.path.join(folder, name))

"""What `write` and `edit` share: checking the file, showing the change and making it."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from ..errors import ToolError
from ..messages import Text
from . import files
from .context import ToolContext
from .contract import Preview, Reply
from .diffs import unified_diff
from .listing import one_line

_locks: WeakValueDictionary[object, threading.Lock] = WeakValueDictionary()
_locks_guard = threading.Lock()


class Target:
    """A file as it is now, known to be fit to change."""

    def __init__(self, context: ToolContext, path: str) -> None:
        self.path = context.workspace.resolve(path)
        self.shown = one_line(context.workspace.shorten(self.path))
        self.data: bytes | None = None
        """None if the file is absent or too large to edit."""
        self.digest = files.ABSENT
        self._secret = any(
            map(context.workspace.is_secret, (self.path, context.workspace.spell(path)))
        )
        if path.endswith("/"):
            raise ToolError("This names a folder.", "Add the file's name.", path=path)
        with (
            files.explained(self.shown),
            suppress(FileNotFoundError),
            files.open_regular(self.path, self.shown) as file,
        ):
            # The mode counts by itself, as the system lets root write to anything.
            if not (os.fstat(file.fileno()).st_mode & 0o222 and os.access(self.path, os.W_OK)):
                raise self.error("The file is read-only.", "Ask the user if it should change.")
            if files.is_huge(file):
                self.digest = files.file_digest(file)
            else:
                self.data = file.read()
                self.digest = files.digest_of([self.data])
        if context.seen_files.get(files.seen_key(self.path), self.digest) != self.digest:
            raise self.error(
                "The file has changed on disk since it was last seen, so nothing was written.",
                "Read it again, then redo the change.",
            )

    @property
    def exists(self) -> bool:
        return self.digest != files.ABSENT

    def error(self, cause: str, fix: str) -> ToolError:
        return ToolError(cause, fix, path=self.shown)

    def diff(self, after: bytes) -> str:
        if self._secret:  # a diff goes into the log, with lines that nobody asked to see
            return f"[{self.shown} is secret, so its diff is not shown.]\n"
        if self.exists and self.data is None:
            return f"[All of {self.shown} is replaced. It is too large to compare.]\n"
        return unified_diff(self.shown, self.data, after)


Revise = Callable[[Target], tuple[bytes, str]]
"""Gives a file's new content, and the words that tell the model of it."""


def preview_change(context: ToolContext, path: str, revise: Revise) -> Preview:
    target = Target(context, path)
    after, _ = revise(target)
    seen = {files.seen_key(target.path): target.digest}
    return Preview(target.diff(after), seen, changes_nothing=after == target.data)


def make_change(context: ToolContext, path: str, revise: Revise) -> Reply:
    with _lock_for(context.workspace.resolve(path)):
        target = Target(context, path)
        after, report = revise(target)
        with files.explained(target.shown):
            if after != target.data:
                files.store(target.path, after)
            digest = files.digest_of([after])
            if len(after) > files.MAX_EDIT_BYTES:
                with files.open_regular(target.path, target.shown) as file:
                    digest = files.file_digest(file)
    seen = {files.seen_key(target.path): digest}
    return Reply([Text(report)], details={"diff": target.diff(after), "seen": seen})


def _lock_for(path: str) -> threading.Lock:
    """One lock for all the names of a file, on file systems that ignore case too."""
    key: object = path.casefold()
    with suppress(OSError):
        if (status := os.stat(path)).st_nlink > 1:
            key = status.st_dev, status.st_ino
    with _locks_guard:
        return _locks.setdefault(key, threading.Lock())

"""@files: which ones a message names, and which ones a few typed letters may mean."""

import asyncio
import heapq
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, suppress

from ergo_runtime.errors import ToolError
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.tools.environment import child_environment
from ergo_runtime.tools.walk import Walk

MAX_FILES = 500_000
_FRESH_SECONDS = 10
_OFFERED = 50
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]{1,4096})"|([^\s"]{1,4096}))')
BEING_TYPED = re.compile(r'(?<![^\s(])@(?:"([^"\n]*)|([^\s"]*))\Z')


def mentioned(text: str, workspace: Workspace) -> Iterator[str]:
    """The files that exist. Any other @word, such as a decorator, is only text."""
    for found in _MENTION.finditer(text.replace("\0", " ")):
        names = [found[1]] if found[1] else [found[2], found[2].rstrip(".,;:!?)'")]
        if path := next(filter(os.path.isfile, map(workspace.spell, names)), None):
            yield path


def caution(path: str, workspace: Workspace, gate: Gate) -> str:
    """Why the user must confirm this file: pasted text can mention one too."""
    real = os.path.realpath(path)
    if workspace.is_secret(real) or workspace.is_secret(os.path.normpath(path)):
        return "may hold secrets"
    if gate.hidden_from_commands(real):
        return "is denied to the agent by a rule"
    return "" if workspace.holds(real) else "is outside the working folder"


def mention_of(path: str) -> str:
    return f'@"{path}"' if " " in path else f"@{path}"


class FileIndex:
    """The files that the agent's own searches visit, listed in the background."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.env: Mapping[str, str] = child_environment(os.environ, ())
        self.may_visit: Callable[[str], bool] = str.isprintable
        self._files: list[tuple[str, str]] = []
        self._listing: asyncio.Task[None] | None = None
        self._listed = 0.0

    async def matching(self, typed: str) -> list[str]:
        stale = time.monotonic() - self._listed > _FRESH_SECONDS
        if self._listing is None or (self._listing.done() and stale):
            self._listing = asyncio.create_task(self._list())
        await asyncio.wait([self._listing], timeout=0.05 if self._listed else 2)
        return await asyncio.to_thread(_best, self._files, typed.lower().removeprefix("./"))

    async def _list(self) -> None:
        files = [] if self._listed else self._files  # the first list is of use as it grows
        with suppress(ToolError):
            async with aclosing(Walk(self, ".", "").batches()) as batches:
                async for batch in batches:
                    files += [(path.lower(), path) for path in batch]
                    if len(files) >= MAX_FILES:
                        break
        self._files, self._listed = files, time.monotonic()


def _best(files: list[tuple[str, str]], typed: str) -> list[str]:
    """A path or name that starts so, then one that holds it, then one with its letters in order."""
    found = [file for file in files if typed in file[0]]
    if not found:
        in_order = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, typed))).match
        found = [file for file in files if in_order(file[0])]

    def rank(file: tuple[str, str]) -> tuple[bool, bool, int]:
        name = file[0].rpartition("/")[2]
        starts = name.startswith(typed) or file[0].startswith(typed)
        return not starts, typed not in name, len(file[0])

    return [path for _, path in heapq.nsmallest(_OFFERED, found, rank)]

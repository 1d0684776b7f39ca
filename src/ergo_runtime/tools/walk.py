"""The files that a search visits: the same, in the same order, with ripgrep or without."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from itertools import islice, pairwise
from typing import Protocol

from ..concurrency import in_thread
from ..errors import ToolError
from ..permissions.workspace import Workspace
from .files import explained
from .globs import MAX_IGNORE_BYTES, Globs, bytewise, file_filter, ignore_rules
from .listing import Listing, held_back, one_line
from .processes import find_program, running

SEARCH_SECONDS = 60
_BATCH = 2500
_NONE_FITS = "No file fits the glob. It is relative to `path`; for a folder's files, write `dir/`."
_NONE_HERE = "The folder has no files, or .gitignore names them all. `ls` shows those too."

# Only the .gitignore files from here down count: nothing personal, and nothing of ripgrep's own.
_RG_FILES = (
    *("--no-config", "--files", "--null", "--sort=path", "--hidden", "--glob=!.git"),
    *("--no-require-git", "--no-ignore-parent", "--no-ignore-global", "--no-ignore-dot"),
    *("--no-ignore-exclude", "--no-ignore-messages"),
    "--hyperlink-format=none",  # before 14, which brought this option, it reads the others wrongly
)

_Rules = list[tuple[int, Globs]]
"""Innermost first, each with the length of its folder's prefix in a path."""


@asynccontextmanager
async def time_limit(found: Listing) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(SEARCH_SECONDS):
            yield
    except TimeoutError:
        raise ToolError(
            f"The search was stopped after {SEARCH_SECONDS} s.",
            f"Narrow `path` or simplify the pattern. Found so far:\n{found.text('nothing')}",
        ) from None


class Ground(Protocol):
    """The part of a `ToolContext` that a walk needs."""

    workspace: Workspace
    env: Mapping[str, str]

    @property
    def may_visit(self) -> Callable[[str], bool]: ...


class Walk:
    """Gives paths relative to `folder`. Symbolic links are neither followed nor listed."""

    def __init__(self, context: Ground, path: str, glob: str) -> None:
        self._context = context
        self.rg = find_program("rg", context.env, outside=context.workspace.root)
        self.incomplete = False
        """Whether something could not be read."""
        self._met = self._fitting = self._held = 0
        self._stopped = False
        real = context.workspace.resolve(path)
        with explained(context.workspace.shorten(real)):
            os.stat(real)
            self.folder, self.named_file = (
                (real, "") if os.path.isdir(real) else os.path.split(real)
            )
        self._prefix = os.path.join(self.folder, "")
        self._wanted = file_filter(glob, self._prefix[:-1] if glob.startswith(self._prefix) else "")

    def shown(self, path: str) -> str:
        """As the model would pass it to `read`."""
        return one_line(self._context.workspace.shorten(self._prefix + path))

    def notes(self) -> tuple[str, str, str]:
        unread = "Some files or folders could not be read." if self.incomplete else ""
        empty = "" if self._fitting else _NONE_FITS if self._met else _NONE_HERE
        return empty, held_back(self._held), unread

    async def batches(self) -> AsyncGenerator[list[str], None]:
        if self.named_file:  # the gate has judged it
            yield self._fitted([self.named_file])
            return
        try:
            above = await in_thread(self._rules_above)
            # ripgrep can't be told where to stop on the way up, so it lists only where none count.
            # It would also follow a .gitignore that is a link.
            if self.rg and not above and not self._context.workspace.inside_only:
                listed = False
                async with aclosing(self._from_ripgrep(self.rg)) as batches:
                    async for batch in batches:
                        listed = True
                        yield await in_thread(partial(self._admitted, batch))
                if listed:
                    return
            paths = self._descend(above)
            while batch := await in_thread(lambda: list(islice(paths, _BATCH))):
                yield await in_thread(partial(self._admitted, batch))
        finally:
            self._stopped = True

    def _fitted(self, paths: list[str]) -> list[str]:
        wanted = list(filter(self._wanted, paths))
        self._met, self._fitting = self._met + len(paths), self._fitting + len(wanted)
        return wanted

    def _admitted(self, paths: list[str]) -> list[str]:
        wanted = self._fitted(paths)
        admitted = [path for path in wanted if self._context.may_visit(self._prefix + path)]
        self._held += len(wanted) - len(admitted)
        return admitted

    async def _from_ripgrep(self, rg: str) -> AsyncGenerator[list[str], None]:
        """Gives nothing if ripgrep doesn't work."""
        waiting: list[str] = []
        with suppress(OSError):
            async with running([rg, *_RG_FILES], self.folder, self._context.env) as child:
                async for names in child.records(b"\0"):
                    waiting += map(os.fsdecode, names)
                    while len(waiting) > _BATCH:
                        yield waiting[:_BATCH]
                        del waiting[:_BATCH]
            if waiting:
                self.incomplete |= child.status != 0
                yield waiting

    def _rules_above(self) -> _Rules:
        """Those up to the top of the repository or, outside one, of the workspace."""
        chain = [self.folder]
        while not os.path.lexists(os.path.join(chain[-1], ".git")):
            if (parent := os.path.dirname(chain[-1])) == chain[-1]:
                chain = list(filter(self._context.workspace.holds, chain))
                break
            chain.append(parent)
        rules: _Rules = []
        for outer, inner in pairwise(reversed(chain)):
            rules = [*self._rules_in(outer), *rules]
            if _ignored(inner, True, rules):  # yet it was asked for, so these don't speak for it
                rules = []
        return rules

    def _descend(self, above: _Rules) -> Iterator[str]:
        waiting: list[tuple[str, _Rules | None]] = [(self.folder, above)]
        while waiting and not self._stopped:
            path, rules = waiting.pop()
            if rules is None:
                yield path[len(self._prefix) :]
                continue
            try:
                with os.scandir(path) as scan:
                    entries = sorted(scan, key=lambda entry: os.fsencode(entry.name), reverse=True)
            except OSError:
                self.incomplete = True
                continue
            rules = [*self._rules_in(path), *rules]
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if (
                    (is_folder or entry.is_file(follow_symlinks=False))
                    and entry.name != ".git"
                    and not _ignored(entry.path, is_folder, rules)
                ):
                    waiting.append((entry.path, rules if is_folder else None))

    def _rules_in(self, folder: str) -> _Rules:
        path, workspace = os.path.join(folder, ".gitignore"), self._context.workspace
        if os.path.isfile(path) and (not workspace.inside_only or workspace.reaches(path)):
            with suppress(OSError), open(path, "rb") as file:
                return [
                    (len(path) - len(".gitignore"), ignore_rules(file.read(MAX_IGNORE_BYTES + 1)))
                ]
        return []


def _ignored(path: str, is_folder: bool, rules: _Rules) -> bool:
    for prefix_length, globs in rules:
        if (verdict := globs.verdict(bytewise(path[prefix_length:]), is_folder)) is not None:
            return verdict
    return False

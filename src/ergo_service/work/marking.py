"""Proving that a folder on this machine is the workspace that the database means.

A new mark goes into the folder first, and then into the database. So the true folder always has
the database's mark, and a copy stops having it as soon as the original is worked in.
"""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import StoreError
from ergo_runtime.folders import make_private

from ..errors import Conflict
from ..storage import marks
from ..storage.database import Database
from . import mark_files

T = TypeVar("T")

WRONG_WORKSPACE = "wrong-workspace"


class WrongWorkspace(Conflict):
    def __init__(self, folder: str, why: str, marked_at: float = 0) -> None:
        cause = f"The folder {folder} on this machine is not the service's workspace: {why}."
        fix = "Mount the right volume, or run `ergo workspaces accept` on it. Then resume the run."
        super().__init__(cause, fix, code=WRONG_WORKSPACE)
        self.why = why
        self.marked_at = marked_at
        """When a worker last had the right one."""


@dataclass(eq=False)
class _Turn:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    began: float = 0


class Marking:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._turns: WeakValueDictionary[str, _Turn] = WeakValueDictionary()

    async def verify(self, folder: str) -> str | None:
        """Gives its mark, if it has ever had one."""
        tried = None
        while row := await self._database.read(partial(marks.find, folder=folder)):
            mark: str = row.mark
            if mark == tried:  # so it wasn't replaced while we looked
                why = await in_thread(partial(mark_files.difference, folder, mark))
                raise WrongWorkspace(folder, why, row.updated)
            if await in_thread(partial(mark_files.shows, folder, tried := mark)):
                return mark
        return None

    async def renew(self, folder: str, *, may_create: bool = False) -> None:
        """Verify it, and outdate its copies. Runs that ask at the same time share one new mark."""
        asked, turn = time.monotonic(), self._turns.setdefault(folder, _Turn())
        async with turn.lock:
            if turn.began > asked:
                return
            began, old = time.monotonic(), await self.verify(folder)
            if bool(old) or await _on_disk(folder, partial(_needs_mark, folder, may_create)):
                await self._replace(folder, old, old)
            turn.began = began

    async def restore(self, folder: str) -> None:
        """For a folder that is known to be the same, but whose marks a command has deleted."""
        if row := await self._database.read(partial(marks.find, folder=folder)):
            await self._replace(folder, row.mark, row.mark)

    async def survey(self) -> dict[str, str | None]:
        """Each marked folder, and how this machine's differs."""
        found = dict.fromkeys(await self._database.read(marks.folders))
        for folder in found:
            try:
                await self.verify(folder)
            except WrongWorkspace as error:
                found[folder] = error.why
        return found

    async def accept(self, folder: str) -> None:
        """From now on this folder, as it is, is the workspace."""
        row = await self._database.read(partial(marks.find, folder=folder))
        await _on_disk(folder, partial(make_private, Path(folder)))
        await self._replace(folder, row.mark if row else None, None)

    async def _replace(self, folder: str, old: str | None, after: str | None) -> None:
        new = await _on_disk(folder, partial(mark_files.add, folder, after))
        try:
            won = await self._database.write(lambda db: marks.swap(db, folder, old, new))
        except StoreError:
            if not old and await self.verify(folder):  # another's first mark came first
                return
            raise
        if won:
            await in_thread(partial(mark_files.drop_before, folder, new))
        else:
            await self.verify(folder)


def _needs_mark(folder: str, may_create: bool) -> bool:
    """One that can't be written has no work to lose."""
    if may_create:
        make_private(Path(folder))
    elif not os.path.isdir(folder):
        raise WrongWorkspace(folder, "it is missing")
    return may_create or os.access(folder, os.W_OK)


async def _on_disk(folder: str, work: Callable[[], T]) -> T:
    try:
        return await in_thread(work)
    except OSError as error:
        raise WrongWorkspace(folder, f"it can't be marked ({error.strerror})") from None

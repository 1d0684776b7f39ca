"""Where each caller's runs work, and that it is the same place on every machine."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from ergo_agent.home import Home
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError, StoreError
from ergo_runtime.folders import make_private

from ..callers import OPERATOR
from ..config import Config
from ..storage.database import Database
from . import mark_files
from .marking import Marking, WrongWorkspace

NAME = r"[a-z0-9][a-z0-9_-]{0,63}"
_MARK_SECONDS = 1


def _root(config: Config) -> Path:
    return (config.workspace_root or config.data / "workspaces").resolve()


def checkpoints_folder(config: Config) -> Path:
    """On the shared volume, if runs can move."""
    return _root(config) / ".checkpoints" if config.temporal else config.data / "checkpoints"


class Visit:
    """A stay in a workspace."""

    def __init__(self) -> None:
        self.changed = asyncio.Event()
        """Set it when files may have changed."""
        self.on_swap: Callable[[], None] = lambda: None
        """Called if the folder stops being the workspace meanwhile."""


class Workspaces:
    def __init__(self, config: Config, database: Database) -> None:
        self._shared = config.share_workspace
        self.working_folder = Path(config.cwd or ".").resolve()
        self.root = _root(config)
        self.private = [config.data.resolve(), self.root]
        if self.working_folder in self.private:
            cause = f"Runs would work in {self.working_folder}, among the service's own files."
            raise InputError(cause, "Keep --cwd apart from --data and --workspace-root.")
        self._guarded = [*self.private, Home(config.env).state.resolve()]
        self._marking = Marking(database) if config.temporal else None
        self.checkpoints = checkpoints_folder(config)

    def isolates(self, owner: str) -> bool:
        return not self._shared and owner != OPERATOR

    def confines(self, folder: str) -> bool:
        """A private folder that holds a run's workspace is hidden only by `inside_only`."""
        return any(Path(folder).is_relative_to(place) for place in self._guarded)

    def folder(self, owner: str, name: str) -> str:
        """With no name, the operator gets the working folder, and any other caller its own."""
        if not name and not self.isolates(owner):
            return str(self.working_folder)
        if name and not re.fullmatch(NAME, name):
            fix = "Use up to 64 lower-case letters, digits, - and _."
            raise InputError(f"'{name}' is not a workspace's name.", fix, code="bad-workspace")
        return str(self.root / ("_shared" if self._shared else owner) / (name or "default"))

    async def check(self, folder: str) -> None:
        """Raises if this machine has another folder in the workspace's place."""
        if self._marking:
            await self._marking.verify(str(self.root))
            await self._marking.verify(folder)

    @asynccontextmanager
    async def visit(self, folder: str, *, first: bool = False) -> AsyncIterator[Visit]:
        """Raises `WrongWorkspace` unless it is here. A session's `first` run may create it."""
        visit, is_ours = Visit(), Path(folder).is_relative_to(self.root)
        if not (marking := self._marking):
            if first and is_ours and not os.path.isdir(folder):
                make_private(Path(folder))
            yield visit
            return
        if not (is_ours or folder == str(self.working_folder)):
            raise WrongWorkspace(folder, "it is neither --cwd nor below --workspace-root")
        if not await marking.verify(str(self.root)):  # which new workspaces and checkpoints are in
            await marking.renew(str(self.root), may_create=True)
        await marking.renew(folder, may_create=first and is_ours)
        async with _kept_marked(marking, folder, visit):
            yield visit


@asynccontextmanager
async def _kept_marked(marking: Marking, folder: str, visit: Visit) -> AsyncIterator[None]:
    """So that a copy made in mid-run is outdated too, even if this worker then dies."""

    def lost_its_marks() -> bool:
        with suppress(OSError):
            is_same = os.path.samestat(os.fstat(opened), os.stat(folder))
            return is_same and not mark_files.marks_in(folder)
        return False

    async def renew() -> None:
        visit.changed.clear()
        try:
            try:
                await marking.renew(folder)
            except WrongWorkspace:
                if not await in_thread(lost_its_marks):  # as by `git clean -x`
                    raise
                await marking.restore(folder)
        except WrongWorkspace:
            visit.on_swap()
        except StoreError:
            visit.changed.set()
        except asyncio.CancelledError:
            visit.changed.set()
            raise

    async def keep_up() -> None:
        while await visit.changed.wait():
            await renew()
            await asyncio.sleep(_MARK_SECONDS)

    # While it is open, no new folder can get its inode.
    opened = await in_thread(partial(os.open, folder, os.O_RDONLY | os.O_DIRECTORY))
    keeper = asyncio.create_task(keep_up())
    try:
        yield
    finally:
        keeper.cancel()
        try:
            await asyncio.wait([keeper])
            if visit.changed.is_set():
                await renew()
        finally:
            os.close(opened)

"""Under `inside_only`: no command may swap a link in while a tool has a path that was checked.

Only commands make links, and theirs may belong to another run or process. So a command has the
workspace to itself, and a tool's paths are checked again once its turn has come.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any

from ..errors import ToolError
from ..permissions.workspace import OUTSIDE, Workspace
from .contract import Tool
from .files import explained

_SANDBOXED = ("bash", "git_read")
_POLL_SECONDS = 0.02

_has_turn: ContextVar[str] = ContextVar("has_turn", default="")


@asynccontextmanager
async def turn(
    tool: Tool, arguments: Mapping[str, Any], workspace: Workspace
) -> AsyncIterator[None]:
    alone = tool.name in _SANDBOXED
    if alone and _has_turn.get() == workspace.root:  # it would wait for its own caller
        cause = f"{tool.name} can't run below a tool that takes a path."
        raise ToolError(cause, "Use the file tools.")
    with explained("."):
        descriptor = os.open(workspace.root, os.O_RDONLY | os.O_DIRECTORY)
    token = _has_turn.set(workspace.root)
    try:
        while not _locked(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
            await asyncio.sleep(_POLL_SECONDS)
        for given, writing in tool.paths_in(arguments):
            # The gate also lets saved output through, which lies where no command can write.
            spelt = workspace.spell(given)
            is_fixed = not workspace.holds(spelt) and workspace.resolve(given) == spelt
            if not (is_fixed or workspace.reaches(given, writing=writing)):
                raise ToolError(f"Nothing was done: {OUTSIDE}.", path=given)
        yield
    finally:
        os.close(descriptor)
        _has_turn.reset(token)


def _locked(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

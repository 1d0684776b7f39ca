"""The soaked process's own tools. The service loads a copy of this file as a project's."""

import asyncio
import gc
import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ergo_runtime import tool


@tool(tier="read_only")
def look(size: int) -> str:
    """Give this much text, from a thread."""
    return "x" * size


@tool(tier="read_only")
async def crash() -> str:
    """Raise."""
    raise RuntimeError("It broke.")


@tool(tier="read_only")
async def nap(seconds: float) -> str:
    """Wait."""
    await asyncio.sleep(seconds)
    return "Rested."


@tool(tier="external")
async def send() -> str:
    """Need approval."""
    return "Sent."


@tool(tier="read_only")
async def vitals(folder: str) -> str:
    """Write what this process holds to vitals.json in the folder."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    held = {
        "resident KB": resident >> 10,
        "allocations": sys.getallocatedblocks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "tasks": len(asyncio.all_tasks()),
        "threads": threading.active_count(),
        "children": _children(folder),
    }
    Path(folder, "vitals.json").write_text(json.dumps(held))
    return "Written."


def _children(folder):
    """Dead ones that were not reaped count, and so do orphans that work in the folder."""
    count = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            if int(process.name) != os.getpid():
                count += parent == os.getpid() or os.readlink(process / "cwd").startswith(folder)
    return count


TOOLS = [look, crash, nap, send, vitals]

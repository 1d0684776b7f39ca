"""What confinement adds to a shell command, apart from the snapshot for `undo`.

Usage: python benchmarks/sandbox.py [--sizes 20 5000 50000] [--commands 10]
"""

import argparse
import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from ergo_runtime import Policy, Runtime, tool
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.tools.bash import bash
from ergo_runtime.tools.context import ToolContext

FILES_PER_FOLDER = 10
FILES_PER_SECRET = 1000


def fill(workspace: Path, size: int) -> None:
    for number in range(size):
        folder = workspace / f"part{number // 1000}" / f"folder{number // FILES_PER_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / (f"file{number}.py" if number % FILES_PER_SECRET else ".env")).touch()
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    subprocess.run(["git", "add", "*.py"], cwd=workspace, check=True)


async def measure(root: Path, workspace: Path, confined: bool, commands: int) -> list[float]:
    times = []

    @tool
    async def timed(context: ToolContext) -> str:
        """Time one command."""
        context.confined, start = confined, time.perf_counter()
        reply = await bash(context, "echo >> touched")
        if not reply.is_error:
            times.append((time.perf_counter() - start) * 1000)
        return "Done."

    model = ScriptedModel([*(call("timed") for _ in range(commands + 1)), "Done."])
    settings = {"policy": Policy("bypassPermissions"), "cwd": workspace, "tools": [timed]}
    async with Runtime(root, model=model, **settings) as runtime:
        await runtime.start("agent", "Go.")
    if len(times) < 2:
        raise SystemExit("The commands failed. Is there a sandbox on this machine?")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 5000, 50_000])
    parser.add_argument("--commands", type=int, default=10)
    arguments = parser.parse_args()
    print("| Files | Unconfined | Confined, a run's first | Confined, later (median) |")
    print("| --- | --- | --- | --- |")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            root, workspace = Path(scratch, "root"), Path(scratch, "workspace")
            (root / "agents").mkdir(parents=True)
            (root / "agents/agent.md").write_text(
                "---\ndescription: Times.\ntools: timed\n---\nGo."
            )
            fill(workspace, size)
            free = asyncio.run(measure(root, workspace, False, arguments.commands))
            first, *later = asyncio.run(measure(root, workspace, True, arguments.commands))
        figures = (statistics.median(free), first, statistics.median(later))
        print(f"| {size:,} | " + " | ".join(f"{ms:,.0f} ms" for ms in figures) + " |")


if __name__ == "__main__":
    main()

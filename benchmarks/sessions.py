"""Opening long sessions, and finding one among many, through the SDK and the command.

Usage: python benchmarks/sessions.py [--entries 10000 100000] [--sessions 10000] [--runs 7]

A turn is three entries: a reply with a call, its start, and a result of 1 KiB. Each of the many
sessions has five turns. Figures are medians of the wall time; a command's include its start-up.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from ergo_agent.history import latest_session, list_sessions, open_approvals
from ergo_runtime import FileStore, Runtime
from ergo_runtime.messages import AssistantMessage, Text, ToolCall, ToolResult, Usage
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session
from ergo_runtime.testing import ScriptedModel


def log_lines(folder: Path, count: int) -> bytes:
    """A real run's first and last entries, with turns between them."""
    (folder / "agents").mkdir(exist_ok=True)
    (folder / "agents/a.md").write_text("---\nname: a\ndescription: A.\n---\n" + "Work. " * 400)
    runtime = Runtime(folder, model=ScriptedModel(["Done."]), cwd=folder)
    log = asyncio.run(runtime.store.read(runtime.run_sync("a", "Go.").session_id))
    turns = []
    for turn in range((count - len(log.entries)) // 3):
        call = ToolCall("read", {"path": f"file{turn}.py"}, f"call_{turn:024}")
        reply = AssistantMessage([Text("Next."), call], model="a/b", usage=Usage(900, 30), cost=0.1)
        result = ToolResult(call.id, "read", [Text(f"line {turn:010}\n" * 64)])
        started = entries.ToolStarted(call.id, "read_only")
        turns += [entries.MessageAdded(reply), started, entries.MessageAdded(result)]
    whole = [log.entries[0], *turns, *log.entries[1:]]
    for seq, entry in enumerate(whole, 1):
        entry.seq, entry.timestamp = seq, entries.now()
        entry.id, entry.parent_id = f"{seq:08x}", f"{seq - 1:08x}"
    return msgspec.json.Encoder().encode_lines([log.header, *whole])


async def opened(store: FileStore, session_id: str) -> Session:
    return Session(await store.read(session_id))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=7)
    flags = parser.parse_args()

    def row(label: str, work, runs: int = flags.runs) -> None:
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - start)
            del result
        print(f"| {label} | {statistics.median(times) * 1000:,.0f} |", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        store = FileStore(folder / "ergo/sessions")
        env = {**os.environ, "AGENT_CONFIG_DIR": str(folder)}

        def command(*words: str, label: str = "") -> None:
            argv = [sys.executable, "-m", "ergo_cli", *words]
            options = {"env": env, "cwd": folder, "capture_output": True, "check": True}
            row(f"`ergo {' '.join(words)}`{label}", lambda: subprocess.run(argv, **options))

        print("| Work | ms |\n| --- | --- |")
        command("sessions", "list", label=", no sessions")
        for count in flags.entries:
            store.add("long", [log_lines(folder, count)])
            row(f"Open {count:,} entries", lambda: asyncio.run(opened(store, "long")))
            command("sessions", "branches", "long", label=f", {count:,} entries")
            store.path("long").unlink()

        lines = log_lines(folder, 18)
        written = time.time()
        for number in range(flags.sessions):  # one a minute, the first of them now
            (path := store.path(f"{number:016x}")).write_bytes(lines)
            os.utime(path, (written - number * 60,) * 2)
        many = f"{flags.sessions:,} sessions"
        row(f"List {many}, with no index yet", lambda: list_sessions(store, None), runs=1)
        row(f"List {many}", lambda: list_sessions(store, None))
        row(f"Find the open approvals in {many}", lambda: asyncio.run(open_approvals(store)))
        row(f"Find the latest of {many}, for `--continue`", lambda: latest_session(store, folder))
        row("The same, in a folder that has none", lambda: list(store.recent("/none")))
        for words in (["sessions", "list"], ["sessions", "list", "--json"], ["approvals"]):
            command(*words, label=f", {many}")


if __name__ == "__main__":
    main()

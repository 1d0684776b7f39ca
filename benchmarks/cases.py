"""How long `ergo test` takes, start-up included, on a new project with many offline cases.

Usage: python benchmarks/cases.py

A scripted case has a file of its own, one workspace file, a delegation, a real `read`, an approved
`write` and five replies. A recorded one is the same run, replayed from its recording.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ergo_cli.testing.project import open_bench
from ergo_runtime.testing import Live, ScriptedModel, call, load_cases

ERGO = [sys.executable, "-m", "ergo_cli"]
CASE = """\
prompt: Copy the day of launch NUMBER.
files: {notes.txt: Launch NUMBER is on Friday.}
decisions: [approve: write]
expect:
  calls: [{tool: read, result: {contains: Launch NUMBER}}]
  delegations: [finder]
  files: {day.txt: Friday}
  text: Done.
"""
REPLIES = """\
replies:
  app:
    - {call: subagent, arguments: {agent: finder, task: Find the day.}}
    - {call: write, arguments: {path: day.txt, content: Friday}}
    - Done.
  finder: [{call: read, arguments: {path: notes.txt}}, Friday]
"""
SCRIPT = [
    call("subagent", agent="finder", task="Find the day."),
    call("read", path="notes.txt"),
    "Friday",
    call("write", path="day.txt", content="Friday"),
    "Done.",
]


def write_cases(app: Path, count: int, kind: str) -> Path:
    (folder := app / f"{kind}-{count}").mkdir()
    text = CASE + REPLIES if kind == "scripted" else CASE
    for number in range(count):
        (folder / f"{number}.ergo.yaml").write_text(text.replace("NUMBER", str(number)))
    for case in load_cases(folder) if kind == "recorded" else ():
        asyncio.run(open_bench(app).run(case, Live(ScriptedModel(SCRIPT)), record=True))
    return folder


def seconds(folder: Path, count: int) -> float:
    began = time.perf_counter()
    report = subprocess.check_output([*ERGO, "test", "--json", str(folder)], cwd=folder.parent)
    assert json.loads(report)["passed"] == count
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        new = [*ERGO, "new", "app", "--role", "sub", "--tools", "read,write,get_weather"]
        subprocess.check_output(new, cwd=scratch)
        print("| Cases | Kind | Median seconds | Range |\n| --- | --- | --- | --- |")
        for count, rounds in ((100, 5), (1000, 3)):
            for kind in ("scripted", "recorded"):
                folder = write_cases(Path(scratch, "app").resolve(), count, kind)
                times = [seconds(folder, count) for _ in range(rounds)]
                spread = f"{min(times):.2f} to {max(times):.2f}"
                print(f"| {count:,} | {kind} | {statistics.median(times):.2f} | {spread} |")


if __name__ == "__main__":
    main()

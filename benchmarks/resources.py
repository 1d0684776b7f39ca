"""Commands that read many agent files, beside rulesync and apm. See README.md.

Usage: python resources.py ENVS [--repeat 5] [--only reading start peers]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from run import OFFLINE, scripted_model

# About the size of a public agent's file.
BODY = "Read the files that the task names, check each claim against them, and report back.\n" * 70
TARGETS = "claude,copilot,opencode"


def write_agents(folder: Path, count: int, suffix: str = ".md", *, rulesync: bool = False) -> None:
    """Claude Code's dialect. The first agent calls all the others."""
    folder.mkdir(parents=True)
    for number in range(count):
        tools = "Read, Edit, Task" if number == 0 else "Read, Grep, Glob, Edit, WebFetch"
        limits = f"tools: {tools}\nmodel: sonnet"
        if rulesync:
            limits = f'targets: ["*"]\nclaudecode:\n  tools: [{tools}]\n  model: sonnet'
        description = f"Looks into area {number}. Use it when a task touches that area."
        header = f"name: agent-{number}\ndescription: {description}\n{limits}"
        (folder / f"agent-{number}{suffix}").write_text(f"---\n{header}\n---\n{BODY}")


@dataclass
class Job:
    """A command, and how many Markdown files it must leave under `outputs`."""

    argv: list[object]
    cwd: Path
    outputs: list[str] = field(default_factory=list)
    files: int = 0
    reset: list[str] = field(default_factory=list)
    """What else to remove before each run."""

    def run(self) -> float:
        for name in (*self.outputs, *self.reset):
            shutil.rmtree(self.cwd / name, ignore_errors=True)
        env = {"PATH": os.environ["PATH"], "HOME": str(self.cwd.parent / f"{self.cwd.name}-home")}
        env |= {**OFFLINE, "APM_E2E_TESTS": "1"}  # that stops apm's update check
        Path(env["HOME"]).mkdir(exist_ok=True)
        start = time.perf_counter()
        done = subprocess.run(
            list(map(str, self.argv)), cwd=self.cwd, env=env, input=b"", capture_output=True
        )
        wall = time.perf_counter() - start
        written = sum(len(list((self.cwd / name).rglob("*agent-*.md"))) for name in self.outputs)
        if done.returncode or written < self.files:
            raise SystemExit(
                f"{self.argv} wrote {written} files: {(done.stdout + done.stderr)[-800:]!r}"
            )
        return wall


def medians(jobs: list[Job], repeat: int) -> list[float]:
    """Interleaved, after a discarded round."""
    rounds = [[job.run() for job in jobs] for _ in range(repeat + 1)][1:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def table(*headings: str) -> None:
    print()
    row(*headings)
    row(*["---"] * len(headings))


def reading(envs: Path, scratch: Path, repeat: int) -> None:
    ergo = envs / "ergo-cli/bin/ergo"
    table("Agent files", "`list` s", "`check` s")
    for count in (200, 2_000, 20_000):
        root = scratch / str(count)
        write_agents(root / "agents", count)
        row(
            f"{count:,}",
            *medians(
                [Job([ergo, "list", "--root", "."], root), Job([ergo, "check", "."], root)], repeat
            ),
        )


def start(envs: Path, scratch: Path, repeat: int) -> None:
    ergo = envs / "ergo-cli/bin/ergo"
    for name, count in (("few", 2), ("many", 2_000)):
        write_agents(scratch / f"{name}-source/agents", count)
        (scratch / name).mkdir()
        Job([ergo, "install", scratch / f"{name}-source", "--yes"], scratch / name).run()
    (scratch / "none").mkdir()
    table("`ergo run -a`", "Without them s", "With 2,000 installed s", "Ratio")
    with scripted_model() as url:
        for agent, without in (("scout", "none"), ("agent-1", "few"), ("chief-agent", "none")):
            argv = [ergo, "run", "Go.", "-a", agent, "-m", "openai-chat/hello", "--base-url", url]
            before, after = medians(
                [Job(argv, scratch / name) for name in (without, "many")], repeat * 3
            )
            row(agent, before, after, after / before)


def peers(envs: Path, scratch: Path, repeat: int) -> None:
    ergo, apm = envs / "ergo-cli/bin/ergo", envs / "apm/bin/apm"
    rulesync = ["node", envs / "rulesync/node_modules/.bin/rulesync"]
    harnesses = [".claude", ".github", ".opencode"]
    table("Job", "Agents", "Ergo s", "rulesync s", "apm s", "Ergo over the faster")
    for count, rounds in ((7, repeat), (2_000, 1)):  # apm takes half a minute for the larger
        ours, theirs, apms = (scratch / f"{name}-{count}" for name in ("ergo", "rulesync", "apm"))
        write_agents(ours / "agents", count)
        write_agents(theirs / ".rulesync/subagents", count, rulesync=True)
        write_agents(apms / ".apm/agents", count, ".agent.md")
        (apms / "apm.yml").write_text(
            "name: agents\nversion: 1.0.0\nincludes: auto\ndependencies:\n  apm: []\n"
        )
        generate = [
            "generate",
            "--targets",
            "claudecode,copilot,opencode",
            "--features",
            "subagents",
        ]
        jobs = [
            Job([ergo, "sync", "--target", TARGETS], ours, harnesses, 3 * count, [".pi"]),
            Job([*rulesync, *generate], theirs, harnesses, 3 * count),
            Job([apm, "install", "--target", TARGETS], apms, harnesses, 3 * count),
        ]
        times = medians(jobs, rounds)
        row("sync", f"{count:,}", *times, times[0] / min(times[1:]))
        jobs = [
            Job([ergo, "package", "-agent", "agent-0"], ours, ["dist"], count),
            Job([apm, "pack"], apms, ["build"], count),
        ]
        packing, packed = medians(jobs, rounds)
        row("package", f"{count:,}", packing, "-", packed, packing / packed)


PARTS: dict[str, Callable[[Path, Path, int], None]] = {
    "reading": reading,
    "start": start,
    "peers": peers,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", type=Path, help="the folder given to setup.sh")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.only:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](options.envs.resolve(), Path(folder), options.repeat)

"""What the gate costs, and how many everyday shell lines it lets run without asking.

Usage: python benchmarks/gate.py [--list]    With --list, it also prints the lines that ask.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ergo_runtime import Policy
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.resources.profile import Profile
from ergo_runtime.tools.builtin import builtin

PROFILE = Profile(name="a", description="", role="meta", instructions="", tools=("bash",))
RULES = {
    "allow": ["bash(npm test *)", "bash(git diff *)", "write(docs/**)", "read(/usr/share/**)"],
    "deny": ["bash(rm *)", "bash(git push *)", "read(private/**)", "write(*.lock)"],
}
TRACKED = (
    "README.md package.json pyproject.toml data.csv build.log .env.example run.sh docs/a.md"
    " src/app.py src/util.py tests/test_app.py web/index.ts"
)
IGNORED = ".env .venv/bin/activate .venv/lib/cacert.pem node_modules/a/test.key"


def make_project(folder: Path) -> None:
    def git(*arguments: str) -> None:
        identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    git("init", "-b", "main")
    (folder / ".gitignore").write_text(".env\n.venv/\nnode_modules/\n")
    for version in range(3):
        for name in f"{TRACKED} {IGNORED}".split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"main {version}\n")
        git("add", "-A")
        git("commit", "-m", "Change")


def median(gate: Gate, tool: str, arguments: dict[str, str]) -> str:
    times, end = [], time.perf_counter() + 0.5
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        verdict = gate.judge(builtin(tool), arguments)
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1e6:,.0f} µs | {verdict.action}"


def first_line(folder: Path) -> None:
    bash, start = builtin("bash"), time.perf_counter()
    Gate(Policy(), Workspace(str(folder)), PROFILE).judge(bash, {"command": "ls"})
    print(f"The first shell line, with its imports: {(time.perf_counter() - start) * 1e3:.0f} ms\n")


def costs(folder: Path) -> None:
    gate = Gate(Policy(**RULES), Workspace(str(folder)), PROFILE)
    print("| Call, with 8 rules | Median | Verdict |\n| --- | --- | --- |")
    for tool in ("read", "write"):
        print(f"| `{tool}` | {median(gate, tool, {'path': 'src/app.py'})} |")
    lines = {
        f"`{line}`": line for line in ("ls -la", "cd src && npm test", "git status", "git diff")
    }
    for size in (10, 100):
        text = "Some text, and $more.\n" * (size * 1000 // 22)
        lines[f"A here-document of {size} KB"] = f"cat > docs/b.md <<'END'\n{text}END"
        lines[f"{size} KB of commands"] = "head -n 5 src/app.py | wc -l\n" * (size * 1000 // 29)
    for count in (4_000, 40_000):
        for number in range(count):
            (path := folder / f"f{count}/{number // 100}/{number}").parent.mkdir(0o700, True, True)
            path.touch()
        lines[f"`grep -r` over {count:,} files"] = f"grep -r main f{count}"
    for title, line in lines.items():
        print(f"| {title} | {median(gate, 'bash', {'command': line})} |")


def shares(folder: Path) -> None:
    rows = (Path(__file__).parent / "everyday_commands.txt").read_text().splitlines()
    print("| Lines | Mode | Run unasked |\n| --- | --- | --- |")
    for label, title in (("r", "Reading"), ("w", "Building"), ("!", "Needing a human")):
        lines = [row[2:].replace("\\n", "\n") for row in rows if row[0] == label]
        for mode in ("default", "acceptEdits"):
            gate = Gate(Policy(mode), Workspace(str(folder)), PROFILE, can_confine=lambda: True)
            verdicts = {line: gate.judge(builtin("bash"), {"command": line}) for line in lines}
            asked = {line: v.reason for line, v in verdicts.items() if v.action != "run"}
            print(f"| {title} | `{mode}` | {len(lines) - len(asked)} of {len(lines)} |")
            for line, reason in asked.items() if "--list" in sys.argv else ():
                print(f"    {line!r}: {reason}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(os.path.realpath(scratch))
        make_project(project)
        first_line(project)
        shares(project)
        print()
        costs(project)

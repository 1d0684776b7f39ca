"""The spinner of long work. A project that takes its time to load stands for all of them."""

import subprocess

from ..core.kit import write_agent
from .test_terminal import terminal

SLOW = """
import os, sys, time
began = time.monotonic()
while not os.path.exists("go") and time.monotonic() - began < {seconds}:
    time.sleep(0.02)
print("Loaded [bold].", file=sys.stderr)
print("With rich." if "rich" in sys.modules else "Without rich.", file=sys.stderr)
TOOLS = []
"""


def slow_project(ergo, seconds):
    write_agent(ergo.cwd, "clerk", tools="read")
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\ntools = "slow:TOOLS"')
    (ergo.cwd / "slow.py").write_text(SLOW.format(seconds=seconds))
    (ergo.cwd / "tests").mkdir()
    case = "name: greets\nprompt: Hi.\nreplies: [Hello.]\nexpect: {text: Hello.}"
    (ergo.cwd / "tests/a.ergo.yaml").write_text(case)


def test_a_terminal_shows_long_work_and_stdout_stays_clean(ergo):
    slow_project(ergo, 60)
    with terminal(ergo, "test", "--json", stdout=subprocess.PIPE) as screen:
        screen.wait_for("Loading the project")
        (ergo.cwd / "go").touch()
        screen.wait_for("Loaded [bold].")
        with screen.process.stdout as pipe:
            report = pipe.read()
        assert screen.process.wait(30) == 0
    assert report.startswith(b"{") and b"\x1b" not in report


def test_a_pipe_gets_no_progress_and_loads_no_rich(ergo):
    slow_project(ergo, 1)
    done = ergo("test", env={"FORCE_COLOR": "1", "TERM": "xterm"})
    assert done.stderr == "Loaded [bold].\nWithout rich.\n"

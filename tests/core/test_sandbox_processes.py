"""How commands end: in the sandbox, and when Ergo itself is killed."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ergo_runtime import Runtime
from ergo_runtime.testing import ScriptedModel, call

from .kit import BYPASS, write_agent
from .sandbox_kit import boxed, confined, needs_sandbox, scratch_env, tree
from .test_bash import SLEEPER, alive, in_background  # noqa: F401
from .tool_kit import after

RUN = f"""
import sys
from {__package__}.kit import BYPASS, play
from {__package__}.sandbox_kit import boxed, call
root, name, *commands = sys.argv[1:]
play(root, [call(name, command=command) for command in commands], policy=BYPASS, tools=[boxed])
"""


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@needs_sandbox
def test_b1_background_jobs_end_with_the_call(root, alive):  # noqa: F811
    seen = []
    job = f"setsid env -i {SLEEPER}" if sys.platform == "linux" else SLEEPER
    look = after(lambda: seen.append(alive()), call("boxed", command="true"))
    results = confined(root, in_background(job) + "; echo ok", look)
    assert (results[0].text, results[0].is_error, seen) == ("ok\n", False, [False])


@needs_sandbox
def test_b2_b4_b5_input_output_and_environment_are_as_unconfined(root):
    env = {"OPENAI_API_KEY": "k-1"}
    typed, long, shown = confined(root, "cat; exec 3</dev/tty", "seq 3000", "env", env=env)
    assert typed.is_error and "k-1" not in shown.text and "GIT_PAGER=cat" in shown.text
    assert long.details["confined"] and Path(long.details["saved"]).read_text().startswith("1\n")


@needs_sandbox
def test_b3_exit_codes_and_signals(root):
    ends = {
        "exit 3": "Exit code 3",
        "exit 137": "Exit code 137",
        "kill -KILL $$": "Ended by signal SIGKILL",
        "kill 0": "Ended by signal SIGTERM",
        "kill -INT $$": "Ended by signal SIGINT",
    }
    results = confined(root, *(f"echo so far >&2; {end}" for end in ends))
    assert [r.text.split(".]")[0] for r in results] == [f"so far\n\n[{e}" for e in ends.values()]


@needs_sandbox
@pytest.mark.parametrize("trap, left", [("touch tidied; exit", {"tidied"}), ("", set())])
def test_b3_a_timeout_lets_the_command_tidy_up(root, alive, trap, left):  # noqa: F811
    command = f"trap '{trap}' TERM; echo so far; touch .mcp.json; {SLEEPER}; touch x"
    (result,) = confined(root, call("boxed", command=command, timeout=0.7))
    assert result.is_error and result.text.startswith("so far\n\n[Timed out")
    assert not alive() and {*os.listdir()} == {"alive", "started", *left}


@needs_sandbox
def test_b3_cancelling_ends_the_command_and_sweeps(root, alive):  # noqa: F811
    write_agent(root, "agent", tools="boxed")
    model = ScriptedModel([call("boxed", command=f"touch .mcp.json; {SLEEPER}; touch x")])
    settings = {"policy": BYPASS, "tools": [boxed], "env": scratch_env(root)}

    async def main():
        async with Runtime(root, model=model, **settings) as runtime, asyncio.timeout(20):
            run = runtime.start("agent", "Go.")
            while not os.path.exists("started"):
                await asyncio.sleep(0.01)
            run.cancel()
            return await run

    assert asyncio.run(main()).status == "cancelled" and not alive()
    eventually(lambda: sorted(os.listdir()) == ["alive", "started"])


@pytest.mark.parametrize(
    "name, commands",
    [
        ("bash", [f"trap '' TERM; env -i {SLEEPER}"]),
        ("bash", [in_background(SLEEPER), "sleep 99"]),
        pytest.param("boxed", [f"mkdir .claude; {SLEEPER}"], marks=needs_sandbox),
    ],
)
def test_killing_ergo_ends_its_commands_and_leaves_no_litter(
    root,
    workspace,
    alive,  # noqa: F811
    name,
    commands,
):
    write_agent(root, "agent", tools="bash, boxed")
    (workspace / ".env").write_text("kept")
    top = Path(__file__).parents[__name__.count(".")]
    env = scratch_env(root, PYTHONPATH=os.pathsep.join([str(top), *filter(None, sys.path)]))
    with subprocess.Popen([sys.executable, "-c", RUN, root, name, *commands], env=env) as ergo:
        try:
            eventually(lambda: os.path.exists("started"))
            assert alive()
        finally:
            ergo.kill()
    eventually(lambda: not alive() and not list(Path(env["TMPDIR"]).glob("ergo-sandbox-*")))
    assert tree(workspace) == {"alive": None, "started": b"\n", ".env": b"kept"}

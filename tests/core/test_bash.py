import asyncio
import os
import re
import shutil
import stat
import sys
import time
import tracemalloc

import pytest

from ergo_runtime import Options, Policy, Runtime
from ergo_runtime.events import ToolFinished, ToolProgress
from ergo_runtime.testing import ScriptedModel, call
from ergo_runtime.tools import process_tree, processes, shell_output

from .kit import BYPASS, play, write_agent
from .tool_kit import after, once, plant, use

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and setsid")

# Holds the pipe `alive` open for as long as it lives, which no process table has to confirm.
SLEEPER = "sh -c 'exec 9>alive; echo >> started; exec sleep 99'"


@pytest.fixture(autouse=True)
def private_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


@pytest.fixture
def alive(workspace):
    os.mkfifo("alive")
    reader = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)

    def check():
        try:
            return bool(os.read(reader, 1))
        except BlockingIOError:
            return True

    yield check
    os.close(reader)


def bash(command, **arguments):
    return call("bash", command=command, **arguments)


def in_background(command):
    return f"rm -f started; {command} & until [ -e started ]; do sleep 0.01; done"


def cancelled_once_started(root, script):
    model = ScriptedModel(script)

    async def main():
        async with Runtime(root, model=model, policy=BYPASS) as runtime, asyncio.timeout(20):
            run = runtime.start("agent", "Go.")
            while not os.path.exists("started"):
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.02)
            run.cancel()
            return [event async for event in run]

    events = asyncio.run(main())
    assert events[-1].status == "cancelled"
    return [event.result for event in events if isinstance(event, ToolFinished)], model


def test_output_status_and_folder(root, workspace):
    result = once(root, "bash", command="pwd; echo wrong >&2; exit 3")
    assert result.is_error and result.text == f"{workspace}\nwrong\n\n[Exit code 3.]"
    assert once(root, "bash", command="true").text == "[No output.]"
    assert "not found" in once(root, "bash", command="--version").text
    assert "with `write`" in once(root, "bash", command="true " + "x" * 3_000_000).text


def test_b1_a_background_child_lasts_until_the_run_closes(root, alive):
    seen = []
    start = bash(in_background(SLEEPER) + "; echo ok")
    results = use(root, start, after(lambda: seen.append(alive()), bash("true")))
    assert (results[0].text, results[0].is_error) == ("ok\n", False)
    assert seen == [True] and not alive()


def test_b1_a_background_child_never_blocks_on_its_output(root):
    writer = "(until [ -e go ]; do sleep 0.01; done; head -c 5000000 /dev/zero && touch done) &"
    wait = bash("touch go; until [ -e done ]; do sleep 0.01; done", timeout=10)
    assert not any(result.is_error for result in use(root, bash(writer), wait))


@on_linux
def test_b1_all_leftovers_of_a_run_end_together(root, alive, monkeypatch):
    rounds = []

    def counting(origins):
        rounds.append(len(origins))
        process_tree.end_trees(origins)

    monkeypatch.setattr(processes, "end_trees", counting)
    ways = ["trap '' TERM; {}", "setsid {}", "set -m; {}", "env -i {}", "nohup {} >/dev/null"]
    use(root, [*(bash(in_background(way.format(SLEEPER))) for way in ways), bash("true")])
    assert rounds == [len(ways)] and not alive()


@pytest.fixture
def input_of_our_own():
    """As when a protocol's messages wait on our standard input."""
    usual, (source, sink) = os.dup(0), os.pipe()
    os.write(sink, b"not for the shell\n")
    os.dup2(source, 0)
    os.close(source)
    os.close(sink)
    yield
    os.dup2(usual, 0)
    os.close(usual)


def test_b2_nothing_waits_for_a_person(root, input_of_our_own):
    assert once(root, "bash", command="echo $EDITOR $PAGER").text == "false cat\n"
    assert once(root, "bash", command="cat; read line || echo none").text == "none\n"
    assert once(root, "bash", command="exec 3</dev/tty").is_error


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_b2_a_commit_with_no_message_fails_at_once(root):
    command = "git init -q; git -c user.name=a -c user.email=a@b -c core.editor='sleep 99' commit"
    result = once(root, "bash", command=f"{command} --allow-empty", timeout=10)
    assert "-m" in result.text and "Exit code 1" in result.text


@pytest.mark.parametrize(
    "command",
    [
        SLEEPER,
        f"trap '' TERM; {SLEEPER}",
        f"set -m; {SLEEPER}",
        pytest.param(f"timeout 100 {SLEEPER}", marks=on_linux),
        pytest.param(f"setsid -w env -i {SLEEPER}", marks=on_linux),
        pytest.param(f"(setsid {SLEEPER} &); sleep 99", marks=on_linux),
    ],
)
def test_b3_cancelling_ends_the_whole_tree(root, alive, command):
    write_agent(root, "agent", tools="bash")
    (result,), _ = cancelled_once_started(root, [bash(f"echo so far; {command}; touch x")])
    assert result.is_error and "Interrupted" in result.text and "so far" in result.text
    assert not alive() and not os.path.exists("x")


def test_b3_a_timeout_keeps_the_output_and_lets_the_command_tidy_up(root, alive):
    command = f"trap 'touch tidied; exit' TERM; echo so far; {SLEEPER}; touch x"
    result = once(root, "bash", command=command, timeout=0.5)
    assert result.is_error and result.text.startswith("so far\n\n[Timed out after 0.5 s")
    assert not alive() and sorted(os.listdir()) == ["alive", "started", "tidied"]


def test_b3_death_by_signal_is_named(root):
    result = once(root, "bash", command="echo so far; kill -KILL $$")
    assert result.is_error and result.text == "so far\n\n[Ended by signal SIGKILL.]"


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="needs ps")
def test_b3_on_a_system_without_proc_or_waitid(root, alive, monkeypatch):
    monkeypatch.setattr(process_tree, "_HAS_PROC", False)
    monkeypatch.delattr(os, "waitid", raising=False)
    results = use(root, bash(in_background(f"set -m; {SLEEPER}") + "; exit 4"))
    assert "Exit code 4" in results[0].text and not alive()


def test_b4_500_mb_of_output_is_bounded_everywhere(root):
    write_agent(root, "agent", tools="bash")
    script = [bash("yes $(printf %0999d 1) | head -c 500000000; echo last"), "Done."]
    tracemalloc.start()
    played = play(root, script, policy=BYPASS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    text = played.tool_results[0].text
    assert peak < 20 * 2**20 and len(text) < 52 * 1024
    assert "last\n\n[The output is cut" in text and "The first 33,554,432 bytes" in text
    progress = played.of(ToolProgress)
    assert 0 < len(progress) < 300 and max(len(event.text) for event in progress) < 4200
    saved = re.search(r"in (\S+) for", text)[1]
    assert os.stat(saved).st_size == 32 * 2**20
    os.unlink(saved)


def test_b4_the_saved_output_is_private_and_can_be_read_later(root, tmp_path):
    plant(tmp_path, {"ergo-output-old.log": "", "ergo-output-new.log": "", "other.log": ""})
    for name in ("ergo-output-old.log", "other.log"):
        os.utime(tmp_path / name, (time.time() - 2 * 86400,) * 2)
    text = once(root, "bash", command="seq 2001").text
    assert text.split("\n\n")[0].split("\n") == [str(n) for n in range(2, 2002)]
    saved = re.search(r"All of it is in (\S+) for", text)[1]
    assert stat.S_IMODE(os.stat(saved).st_mode) == 0o600
    assert once(root, "read", path=saved).text.startswith("1\n2\n")
    assert once(root, "grep", pattern="^1$", path=saved).text == f"{saved}:1:1"
    assert {p.name for p in tmp_path.glob("*.log")} == {
        *("ergo-output-new.log", "other.log", os.path.basename(saved))
    }
    assert "cut" not in once(root, "bash", command="seq 2000").text


def test_b4_a_run_reads_its_own_saved_output_unasked_and_no_other(root):
    def read_saved(request):
        return call("read", path=re.search(r"in (\S+) for", request.messages[-1].text)[1])

    def grep_saved(request):
        return call("grep", pattern="^7$", path=request.messages[-2].content[0].arguments["path"])

    policy = Policy(allow=["bash(seq *)"])
    _, read, grep = use(root, bash("seq 3000"), read_saved, grep_saved, policy=policy)
    saved = grep.text.removesuffix(":7:7")
    assert read.text.startswith("1\n2\n") and os.path.isfile(saved)

    def overwrite(request):
        return call("write", content="", **read_saved(request).arguments)

    policy = Policy("acceptEdits", allow=["bash(seq *)"])
    for turn in (call("read", path=saved), overwrite):
        assert play(root, [bash("seq 3000"), turn], policy=policy).result.status == "paused"


def test_b4_a_long_last_line_gives_an_excerpt(root, workspace):
    plant(workspace, {"a": "first\n" + "€" * 20_000 + "end\n"})
    text = once(root, "bash", command="cat a").text
    assert text.startswith("€" * 10_000) and "€end\n\n[The output is cut" in text


def test_b4_h11_characters_and_colours_split_between_reads(root):
    pieces = [r"\342\202", r"\254 \033[3", r"1mred\033", r"[0m \033]0;ti", r"tle\a\355\240\200"]
    write_agent(root, "agent", tools="bash")
    command = "; sleep 0.07; ".join(f"printf '{piece}'" for piece in pieces)
    played = play(root, [bash(command), "Done."], policy=BYPASS)
    assert played.tool_results[0].text == "€ red \ufffd\ufffd\ufffd"
    assert "".join(event.text for event in played.of(ToolProgress)) == played.tool_results[0].text


def test_output_is_shown_while_the_command_runs(root):
    write_agent(root, "agent", tools="bash")
    script = [bash("echo early; until [ -e go ]; do sleep 0.01; done", timeout=10), "Done."]

    async def main():
        async with Runtime(root, model=ScriptedModel(script), policy=BYPASS) as runtime:
            async for event in runtime.start("agent", "Go."):
                if isinstance(event, ToolProgress):
                    open("go", "w").close()
                elif isinstance(event, ToolFinished):
                    result = event.result
        return result

    assert asyncio.run(main()).text == "early\n"


def test_b5_keys_are_absent_unless_passed_on_purpose(root):
    env = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": "k-1", "GH_TOKEN": "k-2", "MINE": "k-3"}
    text = use(root, bash("env"), env=env, options=Options(pass_env=("MINE",)))[0].text
    assert "MINE=k-3" in text and "API_KEY" not in text and "GH_TOKEN" not in text


def test_d6_cancelling_ends_a_grandchild_agents_command(root, alive):
    write_agent(root, "agent", role="main", tools="subagent", delegates="child")
    write_agent(root, "child", role="sub", tools="subagent", delegates="grandchild")
    write_agent(root, "grandchild", role="meta", tools="bash")
    script = {
        "agent": [call("subagent", agent="child", task="Go."), "Late."],
        "child": [call("subagent", agent="grandchild", task="Go."), "Late."],
        "grandchild": [bash(f"{SLEEPER}; touch x"), "Late."],
    }
    _, model = cancelled_once_started(root, script)
    assert len(model.requests) == 3
    assert not alive() and not os.path.exists("x")


def test_b4_one_workspaces_saved_output_does_not_push_out_anothers(root, tmp_path, monkeypatch):
    monkeypatch.setattr(shell_output, "_KEEP_BYTES", 30_000)

    def saved_in(folder):
        folder.mkdir(exist_ok=True)
        return use(root, bash("seq 2001"), cwd=folder)[0].details["saved"]

    quiet = saved_in(root)
    first, *_, last = (saved_in(tmp_path / "busy") for _ in range(5))
    assert [os.path.exists(path) for path in (quiet, first, last)] == [True, False, True]

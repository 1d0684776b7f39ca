"""Servers that are old, slow, dead or noisy."""

import asyncio
import json
import socket
import subprocess
import sys
from dataclasses import replace

import pytest

from ergo_runtime import Runtime
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.testing import ScriptedModel, call

from .mcp_kit import TOKEN, both_protocols, eventually, lab_fixture, texts, use  # noqa: F401


def status_of(server):
    (status,) = Runtime(mcp_servers={"s": server}).sync(lambda runtime: runtime.mcp.connect())
    return status


@pytest.mark.parametrize("probe", [-32601, -32602, 0, "silence", "exit"])
def test_m1_an_older_server_is_reached_however_it_meets_the_probe(lab, probe):
    server = lab.server("x", probe=probe, banner="Starting up", config={"startup_timeout": 3})
    assert status_of(server).protocol == "2025-06-18"
    assert not lab.survivors()


def test_m1_a_current_server_that_starts_slowly_names_its_versions(lab):
    server = lab.server("x", current=True, delay=1.2, config={"startup_timeout": 3})
    assert status_of(server).protocol == "2026-07-28"
    assert lab.received("initialize")


def test_m3_a_lost_session_is_made_again_and_the_call_is_sent_once_more(lab):
    with lab.web_server("forget", "x") as server:
        played = lab.play(server, use("forget"), use("x"))
    assert not any(result.is_error for result in played.tool_results)
    assert (len(lab.received("initialize")), len(lab.received("tools/call"))) == (2, 2)


def test_a_token_goes_to_its_server_and_no_further(lab):
    wanted = {"authorization": f"Bearer {TOKEN}"}
    with lab.web_server("x", **wanted, config={"bearer_token": TOKEN}) as server:
        played = lab.play(server, use("x", echo=TOKEN))
        refused = status_of(replace(server, bearer_token=TOKEN[::-1]))
    assert "[redacted key]" in texts(played)[0]
    assert refused.state == "failed"
    assert TOKEN[::-1] not in refused.error


def test_m4_an_address_with_nothing_behind_it_is_one_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/mcp?key={TOKEN}"
        error = status_of(ServerConfig(url=url)).error
    assert "The connection failed" in error
    assert TOKEN not in error


def test_m4_a_server_that_never_starts_is_given_up_and_ended(lab):
    script = f"echo $$ > {lab.folder}/pid; echo Welcome; echo loading >&2; exec sleep 60"
    error = status_of(ServerConfig(command="sh", args=["-c", script], startup_timeout=0.5)).error
    assert all(words in error for words in ("not ready in 0.5 seconds", "not MCP", "loading"))
    assert not lab.survivors(int((lab.folder / "pid").read_text()))


NOTE = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {}})


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (use("die"), "exited with status 7"),
        (use("freeze"), "no answer in 0.4 seconds"),
        (use("junk", line="junk\n"), "lines that are not MCP"),
        (use("junk", line=f"{NOTE}\n"), "flooded"),
        (use("junk", line="x" * 1000), "over 64 MiB"),
    ],
    ids=["dies", "hangs", "junk", "flood", "m6-endless-line"],
)
def test_m4_a_bad_call_is_one_error_and_the_next_finds_a_new_server(lab, bad, said, capfd):
    lab.agent(tools="mcp:*")
    timeout = 0.4 if "seconds" in said else 30
    servers = {
        "s": lab.server("die", "freeze", "junk", "x", config={"timeout": timeout}),
        "other": lab.server("x"),
    }
    played = lab.play(servers, bad, [call("mcp__other__x"), use("x")])
    assert said in texts(played)[0]
    assert "may have had its effect" in texts(played)[0]
    assert [result.is_error for result in played.tool_results] == [True, False, False]
    assert len({sent["pid"] for sent in lab.received("tools/call")}) == 3
    assert len(lab.received("tools/call")) == 3
    assert not lab.survivors()
    assert capfd.readouterr() == ("", "")


@both_protocols
def test_m4_one_slow_call_is_cancelled_and_its_server_is_kept(lab, current):
    server = lab.server("wait", "x", current=current, config={"timeout": 0.4})
    played = lab.play(server, use("wait"), use("x"))
    assert [result.is_error for result in played.tool_results] == [True, False]
    slow, quick = lab.received("tools/call")
    assert slow["pid"] == quick["pid"]
    assert lab.received("notifications/cancelled")[0]["params"]["requestId"] == slow["id"]


def test_m4_an_http_server_that_dies_in_mid_call_is_not_sent_it_again(lab):
    with lab.web_server("die") as server:
        played = lab.play(server, use("die"), use("die", again=1))
    first, second = texts(played)
    assert "may have had its effect" in first
    # A dying process may still accept the next connection, and then that call is in doubt too.
    assert ("may have had its effect" in second) == ("connection attempts failed" not in second)
    assert played.result.status == "completed"


def test_m5_cancelling_tells_the_server_and_closing_ends_all_that_it_started(lab):
    model = ScriptedModel([use("spawn"), use("wait")])

    async def main(runtime):
        run = runtime.start("agent", "Go.")
        while len(lab.received("tools/call")) < 2:
            await asyncio.sleep(0.01)
        run.cancel()
        return await run

    settings = lab.settings(lab.server("spawn", "wait", stubborn=True))
    assert Runtime(lab.folder, model=model, **settings).sync(main).status == "cancelled"
    assert lab.received("notifications/cancelled")
    assert not lab.survivors(int(model.requests[-1].messages[-1].text))


def test_m5_a_launcher_that_leaves_a_child_on_the_pipe_leaves_nothing(lab):
    script = f"sleep 60 & echo $! >> {lab.folder}/pids"
    assert "exited" in status_of(ServerConfig(command="sh", args=["-c", script])).error
    assert not lab.survivors(*map(int, (lab.folder / "pids").read_text().split()))


def test_m5_kill_9_leaves_no_server(lab):
    program = """if True:
        import sys
        from ergo_runtime import Policy, Runtime
        from ergo_runtime.integrations.mcp.config import ServerConfig
        from ergo_runtime.testing import ScriptedModel, call
        servers = {"s": ServerConfig(command=sys.executable, args=sys.argv[1:])}
        model, policy = ScriptedModel([call("mcp__s__wait")]), Policy(allow=["mcp:s"])
        Runtime(".", model=model, policy=policy, mcp_servers=servers).run_sync("agent", "Go.")"""
    command = [sys.executable, "-c", program, *lab.server("wait", stubborn=True).args]
    with subprocess.Popen(command, cwd=lab.folder) as process:
        try:
            eventually(lambda: lab.received("tools/call"))
        finally:
            process.kill()
    eventually(lambda: not lab.survivors())


def test_m6_a_5_mb_message_is_read_and_capped(lab):
    with lab.web_server("big") as web:
        for server in (lab.server("big"), web):
            (text,) = texts(lab.play(server, use("big", size=5_000_000)))
            assert text.endswith("… [4,900,000 more characters]")


def test_m4_an_answer_that_cannot_be_read_says_that_the_call_may_have_run(lab):
    with lab.web_server("halve") as server:
        (told,) = texts(lab.play(server, use("halve")))
    assert "may have had its effect" in told and len(lab.received("tools/call")) == 1

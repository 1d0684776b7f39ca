"""`ergo mcp serve` as a process: its streams, its end, and who may reach it over HTTP."""

import http.client
import json
import os
import re
import signal
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from ..cli.mcp_serve_kit import APPROVE, CURRENT, OLDER, served, until, write_team
from ..cli.mcp_serve_kit import connect_fixture as connect_fixture
from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from ..core.kit import write_agent
from ..core.model_server import HOLD

TOOLS = '''
import asyncio, atexit, os, subprocess, sys, time
from ergo_runtime import ToolContext, tool
from ergo_runtime.events import Question

print("noise at import")
atexit.register(os.write, 1, b"noise at exit\\n")

@tool(tier="read_only")
def noisy() -> str:
    """Prints."""
    print("noise from print")
    subprocess.run("echo noise from a child; cat", shell=True)
    return f"read {sys.stdin.read()!r}"

@tool(tier="read_only")
async def stubborn() -> str:
    """Blocks the loop."""
    print("blocking")
    time.sleep(60)

@tool(tier="read_only")
async def ask(context: ToolContext, schema: dict) -> str:
    """Asks."""
    return repr(await context.put_question(Question("Well?", schema)))

TOOLS = [noisy, stubborn, ask]
'''
SLEEP = calls("bash", command="sleep 60 & echo $! > pid; wait")


@pytest.fixture
def project(ergo):
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\ntools = "own:TOOLS"\n')
    (ergo.cwd / "own.py").write_text(TOOLS)
    write_agent(ergo.cwd, "agent", role="meta", tools="noisy, stubborn, ask")


@pytest.fixture
def leaf(ergo):
    root = write_team(ergo.home / "team")
    return "--root", root, "-a", "leaf", "--permission-mode", "bypassPermissions"


def sleeper(ergo):
    path = ergo.cwd / "pid"
    return int(until(lambda: path.exists() and path.read_text()))


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def statuses(ergo):
    return sorted(each["status"] for each in json.loads(ergo("sessions", "list", "--json").stdout))


def test_m10_stdout_carries_only_protocol(model, project, connect):
    client = connect("--trust")
    assert client.ask("tools/list")["tools"][0]["annotations"]["readOnlyHint"]
    model.will(calls("noisy"), says())
    assert not client.call("agent", prompt="Go.")["isError"] and model.last_text() == "read ''"
    client.process.stdin.close()
    assert client.receive() is None and client.process.wait(10) == 0
    assert client.server.stderr.count("noise") == 4


def test_any_question_fits_a_flat_form(model, project, connect):
    client = connect("--trust")
    nested = {"properties": {"tags": {"type": "array"}, "more": {"type": "object"}}}
    for schema, content, answer in (
        ({"enum": [1, 2]}, {"answer": "2"}, 2),
        ({"type": "integer", "minimum": 1}, {"answer": 3}, 3),
        ({"type": "boolean"}, {"answer": False}, False),
        (nested, {"tags": "a, b", "more": '{"x": 1}'}, {"tags": ["a", "b"], "more": {"x": 1}}),
        (nested, {"tags": ""}, {}),
    ):
        model.will(calls("ask", schema=schema), says())
        client.call("agent", {"action": "accept", "content": content}, prompt="Go.")
        assert model.last_text() == repr(answer)
    model.will(calls("ask", schema=nested))
    assert "--trust ANSWER`" in str(client.call("agent", {"action": "cancel"}, prompt="Go."))


def test_m6_a_long_line_is_read_and_past_the_cap_calls_fail(model, leaf, connect):
    client = connect(*leaf, "--context-window", 10**7)
    client.process.stdin.write(b'junk\n\xff\n[]\n\n{"id": 99, "method": 3}\n')
    client.process.stdin.flush()
    assert client.receive()["error"]["code"] == -32600
    model.will(says("é" * 2_500_000), [HOLD])
    result = client.call("leaf", prompt="word " * 1_000_000)
    assert len(model.last_text()) >= 4_999_999 and len(result["content"][0]["text"]) == 2_500_000
    client.begin("tools/call", name="leaf", arguments={"prompt": "Wait."})
    until(lambda: len(model.requests) == 2)
    with suppress(BrokenPipeError):
        client.begin("tools/call", name="leaf", arguments={"prompt": "x" * (33 << 20)})
    while message := client.receive():
        assert "error" in message
    assert client.process.wait(10) == 2 and "32 MiB" in client.server.stderr


@pytest.mark.parametrize("version", [CURRENT, OLDER])
def test_m5_calls_overlap_and_one_is_cancelled_alone(ergo, model, leaf, connect, version):
    client = connect(*leaf, version=version)
    model.will(SLEEP, says("Meanwhile."), says("Still here."))
    number = client.begin("tools/call", name="leaf", arguments={"prompt": "Sleep."})
    pid = sleeper(ergo)
    assert client.call("leaf", prompt="Go.")["content"][0]["text"] == "Meanwhile."
    own = [each for each in client.progress if each["progressToken"] == number]
    assert [each["progress"] for each in own] == list(range(1, len(own) + 1))
    assert any("leaf: bash sleep 60" in each["message"] for each in own) and not is_gone(pid)
    client.send(method="notifications/cancelled", params={"requestId": number})
    until(lambda: is_gone(pid))
    assert statuses(ergo) == ["cancelled", "completed"]


@pytest.mark.parametrize("end", ["input", signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_m5_the_end_leaves_no_process(ergo, model, leaf, connect, end):
    client = connect(*leaf, version=OLDER)
    model.will(SLEEP)
    client.begin("tools/call", name="leaf", arguments={"prompt": "Sleep."})
    pid = sleeper(ergo)
    client.process.stdin.close() if end == "input" else client.process.send_signal(end)
    assert client.process.wait(10) == 0 and until(lambda: is_gone(pid))
    assert statuses(ergo) == ["cancelled"]


def test_m5_a_tool_that_blocks_does_not_hold_up_the_end(model, project, connect):
    client = connect("--trust")
    model.will(calls("stubborn"))
    client.begin("tools/call", name="agent", arguments={"prompt": "Go."})
    until(lambda: "blocking" in client.server.stderr)
    client.process.stdin.close()
    assert client.process.wait(20) == 1


def test_a4_a_terminal_answers_while_the_form_is_open(ergo, model, leaf, connect):
    client = connect(*leaf[:4], version=OLDER)
    model.will(calls("bash", command="echo x >> log"), says("Once."))
    client.begin("tools/call", name="leaf", arguments={"prompt": "Go."})
    form = client.receive()
    ergo("approve", form["params"]["message"].split()[-1])
    client.send(id=form["id"], result=APPROVE)
    assert client.receive()["result"]["structuredContent"]["text"] == "Once."
    assert (ergo.cwd / "log").read_text() == "x\n"


def post(url, headers, method="tools/list", **params):
    """The connection, with the request sent."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": CURRENT,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": meta}}
    usual = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": CURRENT,
        "Mcp-Method": method,
        **({"Mcp-Name": params["name"]} if params else {}),
    }
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)
    connection.request("POST", urlsplit(url).path, json.dumps(body), usual | headers)
    return connection


def test_http_checks_the_token_the_host_the_origin_and_the_size(ergo, leaf):
    with served(ergo, *leaf, "--http", "--port", 0, "--allow-host", "proxy.test") as server:
        url = server.url
        (token,) = re.findall(r"\b[0-9a-f]{48}\b", server.stderr)
        bearer = {"Authorization": f"Bearer {token}"}
        assert url.startswith("http://127.0.0.1:")
        for headers, status in (
            (bearer, 200),
            ({"Authorization": f"bearer {token}"}, 200),
            ({}, 401),
            ({"Authorization": "Bearer "}, 401),
            ({"Authorization": "Bearer é"}, 401),
            ({"Authorization": f"Bearer {token[:-1]}"}, 401),
            ({"Authorization": f"Basic {token}"}, 401),
            (bearer | {"Host": "other.test"}, 421),
            (bearer | {"Host": "proxy.test", "Origin": "https://proxy.test"}, 200),
            (bearer | {"Origin": url.removesuffix("/mcp")}, 200),
            (bearer | {"Origin": "http://other.test"}, 403),
            (bearer | {"Origin": "http://127.0.0.1:1"}, 403),
            (bearer | {"Origin": "null"}, 403),
            (bearer | {"Content-Length": str(33 << 20)}, 413),
        ):
            assert post(url, headers).getresponse().status == status, headers
        taken = ergo("mcp", "serve", *leaf, "--http", "--port", urlsplit(url).port, code=2)
        assert "Can't listen" in taken.stderr and "Token" not in taken.stderr


@pytest.mark.parametrize("end", ["hang up", "signal"])
def test_m5_over_http_a_call_ends_with_its_stream_or_the_server(ergo, model, leaf, end):
    token = "a-token-of-the-users-own"
    with served(ergo, *leaf, "--http", "--port", 0, ERGO_TOKEN=token) as server:
        model.will(SLEEP)
        headers, arguments = {"Authorization": f"Bearer {token}"}, {"prompt": "Sleep."}
        connection = post(server.url, headers, "tools/call", name="leaf", arguments=arguments)
        pid = sleeper(ergo)
        connection.close() if end == "hang up" else server.process.terminate()
        until(lambda: is_gone(pid))
        assert end == "hang up" or server.process.wait(10) == 0
    assert statuses(ergo) == ["cancelled"] and token not in server.stderr


def test_a_quiet_call_keeps_reporting_and_too_many_are_refused(model, leaf, connect):
    client = connect(*leaf)
    model.request_queue_size = 128
    model.server_activate()
    model.will(*[[HOLD]] * 100)
    for _ in range(100):
        client.begin("tools/call", name="leaf", arguments={"prompt": "Wait."})
    assert "100 calls" in str(client.call("leaf", prompt="One more."))
    until(lambda: len(model.requests) == 100)
    until(lambda: client.ask("tools/list") and any(p["progress"] == 2 for p in client.progress))


def test_m5_a_signal_amid_messages_ends_cleanly(leaf, connect):
    for _ in range(5):
        client = connect(*leaf, version=OLDER)
        for _ in range(20):
            client.begin("tools/list")
        client.process.terminate()
        assert client.process.wait(10) == 0

"""What docs/limits.md allows an MCP server or an external agent: the most, and one more."""

import sys

import pytest

from ..cli.mcp_setup_kit import write_servers
from ..cli.test_external_agents import set_up
from ..core.acp_kit import Peer
from ..core.kit import write_agent
from ..service.kit import Puppet, call, script
from .limits_kit import capped, refusal

SERVER = """
import json, sys

what, size = sys.argv[1], int(sys.argv[2])
size_of = lambda name, usual: size if what == name else usual


def send(width=0, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}).ljust(width), flush=True)


def ask(method, params):
    send(id="s", method=method, params=params)
    return json.loads(sys.stdin.readline()).get("error")


def called():
    words = {"type": "text", "text": "x" * size_of("sample", 1)}
    sample = {"messages": [{"role": "user", "content": words}], "maxTokens": 5}
    for _ in range(size_of("asks", what == "sample")):
        if error := ask("sampling/createMessage", sample):
            return {"content": [{"type": "text", "text": error["message"]}], "isError": True}
    return {"content": []}


for request in map(json.loads, sys.stdin):
    match request["method"]:
        case "initialize":
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            send(id=request["id"], result=result | {"serverInfo": {"name": "s", "version": "1"}})
        case "tools/list":
            page = int(request.get("params", {}).get("cursor", 0))
            tools = [{"name": f"t{page + at}"} for at in range(size_of("items", 1))]
            more = {"nextCursor": str(page + 1)} if page + 1 < size_of("pages", 1) else {}
            send(id=request["id"], result={"tools": tools, **more})
        case "tools/call":
            send(size_of("message", 0), id=request["id"], result=called())
        case _ if "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "No."})
"""


def server(what):
    def command(ergo, size):
        entry = {"command": sys.executable, "args": ["-ISc", SERVER, what, str(size)]}
        write_servers(ergo.config / "mcp.json", s=entry | {"ergo": {"sampling": "allow"}})
        write_agent(ergo.config, "a", role="main", tools="mcp__s__t0")
        return "-a", "a", script(call("mcp__s__t0"), "Done.")

    return command


def agent(code):
    """It runs this Python, in which `n` is the size."""

    def command(ergo, size):
        peer = Peer(ergo.home / f"peer-{size}", [["python", f"n = {size}\n{code}"]])
        set_up(ergo.config, peer=peer.entry)
        return "-a", "peer", "Go."

    return command


TEXT = "for at in range(0, n, 10**5): say('x' * min(10**5, n - at))"
TERMINALS = """
for _ in range(n):
    post('terminal/create', {'command': 'true'})
    say(receive().get('error', {}).get('message', ''))
"""
OPEN = """
ask('terminal/create', {'command': 'sleep 60'})
for _ in range(n): post('terminal/wait_for_exit', {})
if n > 1000: receive()  # or its answer might end the turn first
"""
LIMITS = {
    "pages": (1000, "1,000 pages", server("pages")),
    "items": (20_000, "20,000 items", server("items")),
    "asks": (50, "over 50 times", server("asks")),
    "message": (64 << 20, "over 64 MiB", server("message")),
    "sample": (400_000, "400,000 characters", server("sample")),
    "text": (16_000_000, "16,000,000 characters", agent(TEXT)),
    "terminals": (64, "64 terminals", agent(TERMINALS)),
    "open": (1000, "1,000 requests", agent(OPEN)),
}


@pytest.mark.parametrize(("most", "named", "command"), LIMITS.values(), ids=LIMITS)
def test_the_most_works_and_more_is_refused_by_name(ergo, most, named, command):
    with Puppet() as model:
        ergo.env |= {"ERGO_MODEL": "openai-chat/m", "ERGO_BASE_URL": model.url}
        at, past = (
            capped(ergo, "run", "--json", "--permission-mode=bypassPermissions", *command(ergo, n))
            for n in (most, most + 1)
        )
    assert at.code == 0 and refusal(at) in ("", "[Stopped.]"), at.output[-1500:]
    assert named in past.output and named not in at.output, past.output[-1500:]
    assert max(at.peak_mib, past.peak_mib) < 400

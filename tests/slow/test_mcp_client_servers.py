"""Our client, with other people's servers."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from ergo_runtime import Policy, Runtime
from ergo_runtime.events import ToolProgress
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.messages import Image

from ..core.mcp_kit import answering, eventually, lab_fixture, texts, use  # noqa: F401
from .mcp_kit import npm_installed, old_sdk_python_fixture  # noqa: F401

LOOPBACK = Path(__file__).with_name("loopback_only.cjs")
RELEASE = "2026.8.31"

OLD_SDK = """
import sys
from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

server = FastMCP("old", host="127.0.0.1", port=int(sys.argv[2]))

class Place(BaseModel):
    city: str

@server.tool()
async def travel(ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return f"Off to {(await ctx.elicit('Where?', Place)).data.city}."

server.run(sys.argv[1])
"""
NEW_SDK = """
import sys
from typing import Annotated
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("new")

class Place(BaseModel):
    city: str

def where() -> Elicit[Place]:
    return Elicit("Where?", Place)

@server.tool()
async def travel(place: Annotated[Place, Resolve(where)], ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    return f"Off to {place.city}."

address = {} if sys.argv[1] == "stdio" else {"host": "127.0.0.1", "port": int(sys.argv[2])}
server.run(sys.argv[1], **address)
"""


def node_server(name):
    package = f"@modelcontextprotocol/server-{name}"
    return str(npm_installed(f"{package}@{RELEASE}") / package / "dist/index.js")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def listening(command, port):
    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(command, env=env) as process:
        try:
            eventually(accepts)
            yield
        finally:
            process.kill()


@contextmanager
def served(command, transport, port):
    """The entry never says that a server is on SSE, which has to be found out."""
    if transport == "stdio":
        yield ServerConfig(command=str(command[0]), args=command[1:])
        return
    with listening(command, port):
        yield ServerConfig(url=f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}")


def everything(transport):
    return ["node", "--require", str(LOOPBACK), node_server("everything"), transport]


@pytest.mark.parametrize("transport", ["stdio", "streamableHttp", "sse"])
def test_server_everything(lab, transport):
    calls = [
        use("get-sum", a=2, b=3),
        use("get-tiny-image"),
        use("get-structured-content", location="Chicago"),
        use("trigger-long-running-operation", duration=0.3, steps=3),
        use("get-roots-list"),
        use("list_resources"),
        use("read_resource", uri="demo://resource/dynamic/text/7"),
        use("trigger-elicitation-request"),
        use("trigger-sampling-request", prompt="Rhyme."),
    ]

    async def prompts(runtime):
        names = [prompt.name for prompt in await runtime.mcp.prompts("s")]
        return names, await runtime.mcp.prompt("s", "args-prompt", {"city": "Oslo"})

    with served(everything(transport), transport, free_port()) as server:
        approver = answering({"name": "Ann"}, True)
        played = lab.play(server, calls[0], calls[1:], "In time.", approver=approver)
        names, (prompt,) = Runtime(mcp_servers={"s": server}).sync(prompts)
    assert [result.text for result in played.tool_results if result.is_error] == []
    wanted = [
        "5",
        "",
        "humidity",
        "completed",
        lab.folder.name,
        "{resourceId}",
        "7",
        "Ann",
        "In time.",
    ]
    assert all(words in text for words, text in zip(wanted, texts(played), strict=True))
    assert any(isinstance(part, Image) for part in played.tool_results[1].content)
    assert len(played.of(ToolProgress)) == 3
    assert "args-prompt" in names
    assert "Oslo" in prompt.text


def test_server_filesystem_keeps_to_the_folder_in_its_arguments(lab):
    (lab.folder / "inside").mkdir()
    path = str(lab.folder / "inside/a.txt")
    arguments = [node_server("filesystem"), str(lab.folder / "inside")]
    server = ServerConfig(command="node", args=arguments, trust_hints=True)
    approver = answering(None)
    script = [use("write_file", path=path, content="Hello"), use("read_text_file", path=path)]
    script.append(use("read_text_file", path=str(lab.log)))
    played = lab.play(server, *script, policy=Policy(), approver=approver)
    assert [(a.tool, a.tier) for a in approver.asked] == [("mcp__s__write_file", "irreversible")]
    assert texts(played)[1] == "Hello"
    assert played.tool_results[2].is_error


def travels(lab, command, transport, port):
    with served(command, transport, port) as server:
        played = lab.play(server, use("travel"), approver=answering({"city": "Oslo"}))
        (status,) = Runtime(mcp_servers={"s": server}).sync(lambda runtime: runtime.mcp.connect())
    assert (texts(played), len(played.of(ToolProgress))) == (["Off to Oslo."], 1)
    return status.protocol


@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
def test_m1_a_server_on_the_1x_sdk(lab, old_sdk_python, transport):
    port = free_port()
    command = [old_sdk_python, "-c", OLD_SDK, transport, str(port)]
    assert travels(lab, command, transport, port) == "2025-11-25"


@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
def test_m2_a_server_on_the_2x_sdk(lab, transport):
    port = free_port()
    command = [sys.executable, "-c", NEW_SDK, transport, str(port)]
    assert travels(lab, command, transport, port) == "2026-07-28"


@pytest.mark.parametrize("sdk", ["python", "typescript"])
def test_m3_a_server_that_has_restarted_is_joined_again(old_sdk_python, sdk):
    port = free_port()
    old = [old_sdk_python, "-c", OLD_SDK, "streamable-http", str(port)]

    async def main(runtime):
        seen = []
        for _ in range(2):
            with listening(old if sdk == "python" else everything("streamableHttp"), port):
                seen.append(await runtime.mcp.prompts("s"))
        return seen

    server = ServerConfig(url=f"http://127.0.0.1:{port}/mcp")
    before, after = Runtime(mcp_servers={"s": server}).sync(main)
    assert before == after

"""Shared by the tests of the MCP client."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from ergo_runtime import Decision, Profile
from ergo_runtime.events import Notice
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.testing import call

from .kit import BYPASS, play, write_agent

pytest.importorskip("mcp")

SCRIPT = str(Path(__file__).with_name("mcp_script.py"))
TOKEN = "tok-0123456789abcdefghij"
both_protocols = pytest.mark.parametrize("current", [False, True], ids=["older", "current"])


class Lab:
    """A folder with an agent, and the one log of all the servers that it configures."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "received.jsonl"
        self.log.touch()
        self.agent(tools="mcp:s")

    def agent(self, name="agent", **keys):
        write_agent(self.folder, name, **{"role": "main", "tools": "none", **keys})

    def _arguments(self, tools, settings):
        return ["-IS", SCRIPT, json.dumps({"tools": tools, "log": str(self.log), **settings})]

    def server(self, *tools, config=None, **settings):
        arguments = self._arguments(tools, settings)
        return ServerConfig(command=sys.executable, args=arguments, **config or {})

    @contextmanager
    def web_server(self, *tools, config=None, **settings):
        command = [sys.executable, *self._arguments(tools, settings | {"http": True})]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                url = f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
                yield ServerConfig(url=url, **config or {})
            finally:
                process.kill()

    def settings(self, servers, **settings):
        servers = servers if isinstance(servers, dict) else {"s": servers}
        return {"policy": BYPASS, "cwd": self.folder, "mcp_servers": servers, **settings}

    def play(self, servers, *script, **settings):
        return play(self.folder, [*script, "Done."], **self.settings(servers, **settings))

    def received(self, method=None):
        messages = map(json.loads, self.log.read_text().splitlines())
        return [message for message in messages if method in (None, message.get("method"))]

    def survivors(self, *more):
        pids = {*more, *(message["pid"] for message in self.received())}
        return [pid for pid in pids if is_running(pid)]


@pytest.fixture(name="lab")
def lab_fixture(tmp_path):
    return Lab(tmp_path)


def use(tool, /, **arguments):
    return call(f"mcp__s__{tool}", **arguments)


def offered(played, turn=0):
    return [tool.name for tool in played.model.requests[turn].tools]


def texts(played):
    return [result.text for result in played.tool_results]


def notices(played):
    return [event.text for event in played.of(Notice)]


def answering(*answers):
    """An approver that gives these in turn, and keeps what it was `asked`."""

    async def approver(approval):
        approver.asked.append(approval)
        answer = answers[len(approver.asked) - 1]
        return answer if isinstance(answer, Decision) else Decision(True, answer=answer)

    approver.asked = []
    return approver


def named(name):
    return Profile(name=name, instructions="Work.", tools=("mcp:s",))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)

"""`ergo mcp serve` as a process, and a client that speaks the bare protocol to it."""

import json
import queue
import re
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

from ..core.kit import write_agent
from .models import calls, says

CURRENT, OLDER = "2026-07-28", "2025-06-18"
APPROVE = {"action": "accept", "content": {"approve": True}}
WRITE = [
    calls("subagent", agent="middle", task="Pass it on."),
    calls("subagent", agent="leaf", task="Write."),
    calls("write", path="out.txt", content="exact words"),
]
WRITTEN = [says("Wrote."), says("Passed."), says("All done.")]


def write_team(root):
    write_agent(root, "lead", role="main", tools="subagent, questionnaire", delegates="middle")
    write_agent(root, "middle", role="sub", tools="subagent", delegates="leaf")
    write_agent(root, "leaf", role="meta", tools="write, bash")
    write_agent(root, "reader", role="meta", tools="read, grep")
    return root


def until(condition):
    deadline = time.monotonic() + 20
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Served:
    def __init__(self, ergo, arguments, env):
        self._log = ergo.home / f"stderr-{time.monotonic_ns()}"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*ergo.argv, "mcp", "serve", *map(str, arguments)],
                cwd=ergo.cwd,
                env=ergo.env | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    @property
    def stderr(self):
        return self._log.read_text()

    @property
    def url(self):
        return until(lambda: re.search(r" at (http\S+)\n", self.stderr))[1]


@contextmanager
def served(ergo, *arguments, **env):
    server = Served(ergo, arguments, env)
    try:
        yield server
    finally:
        server.process.terminate()
        try:
            server.process.wait(10)
        finally:
            server.process.kill()
    assert "Traceback" not in server.stderr, server.stderr


class Client:
    """Every line that the server writes must be a message."""

    def __init__(self, server, version, elicits):
        self.server, self.process, self.version = server, server.process, version
        self.capabilities = {"elicitation": {}} if elicits else {}
        self.forms, self.progress, self._count, self._lines = [], [], 0, queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()
        if version != CURRENT:
            info = {"name": "test", "version": "1"}
            hello = {"protocolVersion": version, "capabilities": self.capabilities}
            assert self.ask("initialize", **hello, clientInfo=info)["protocolVersion"] == version
            self.send(method="notifications/initialized")

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def begin(self, method, **params):
        self._count += 1
        meta = {"progressToken": self._count}
        if self.version == CURRENT:
            meta["io.modelcontextprotocol/protocolVersion"] = CURRENT
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities
        self.send(id=self._count, method=method, params={**params, "_meta": meta})
        return self._count

    def receive(self):
        """The next that isn't progress, or None at the end."""
        while line := self._lines.get(timeout=30):
            if (message := json.loads(line)).get("method") != "notifications/progress":
                return message
            self.progress.append(message["params"])
        return None

    def ask(self, method, **params):
        """The result, or the error."""
        number, reply = self.begin(method, **params), self.receive()
        assert reply["id"] == number
        return reply.get("result") or reply["error"]

    def call(self, name, *responses, **arguments):
        """Each elicitation gets the next of the responses, in the protocol's own way."""
        responses, params = list(responses), {"name": name, "arguments": arguments}
        self.begin("tools/call", **params)
        while True:
            message = self.receive()
            result = message.get("result", {})
            if message.get("method") == "elicitation/create":
                self.forms.append(message["params"])
                self.send(id=message["id"], result=responses.pop(0))
            elif forms := result.get("inputRequests"):
                self.forms += [form["params"] for form in forms.values()]
                given, state = {key: responses.pop(0) for key in forms}, result["requestState"]
                self.begin("tools/call", **params, inputResponses=given, requestState=state)
            else:
                assert not responses, message
                return result or message["error"]


@pytest.fixture(name="connect")
def connect_fixture(ergo):
    with ExitStack() as stack:

        def connect(*arguments, version=CURRENT, elicits=True):
            return Client(stack.enter_context(served(ergo, *arguments)), version, elicits)

        yield connect

"""An editor for `ergo acp`, on raw lines. With ACP_SCHEMA set, it checks each against that file."""

import json
import os
import queue
import subprocess
import tempfile
import threading
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from ..conftest import Ergo
from .models import Server

WITH_FORMS = {"elicitation": {"form": {}}, "session": {"notices": {}}}


@cache
def validator(method, is_result):
    from jsonschema import Draft202012Validator

    types = json.loads(Path(os.environ["ACP_SCHEMA"]).read_text())["$defs"]
    (name,) = (
        name
        for name, found in types.items()
        if found.get("x-method") == method and name.endswith("Response") == is_result
    )
    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": types})


class Editor:
    def __init__(self, ergo, *arguments, capabilities=None):
        self.ergo, self.errors = ergo, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*ergo.argv, "acp", *map(str, arguments)],
            cwd=ergo.cwd,
            env=ergo.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
        )
        self.seen, self._lines, self._ids, self._methods = [], queue.Queue(), count(1), {}
        threading.Thread(target=self._read, daemon=True).start()
        self.hello = self.call(
            "initialize", protocolVersion=1, clientCapabilities=capabilities or {}
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.stdin.close()
            self.process.wait(20)
        finally:
            self.process.kill()
        assert "Traceback" not in self.stderr(), self.stderr()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)

    def stderr(self):
        return os.pread(self.errors.fileno(), 1 << 20, 0).decode()

    def write(self, data):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def post(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def send(self, method, **params):
        self._methods[key := next(self._ids)] = method
        self.post(id=key, method=method, params=params)
        return key

    def until(self, wanted):
        while True:
            self.seen.append(message := json.loads(self._lines.get(timeout=30)))
            assert message["jsonrpc"] == "2.0"
            if os.environ.get("ACP_SCHEMA") and "error" not in message:
                method = message.get("method") or self._methods[message["id"]]
                is_result = "result" in message
                validator(method, is_result).validate(message["result" if is_result else "params"])
            if wanted(message):
                return message

    def reply(self, key):
        """Its result, or its error. A request that nobody expected fails the test."""
        answers = lambda m: "method" not in m and m["id"] == key  # noqa: E731
        message = next(filter(answers, self.seen), None) or self.until(
            lambda m: "id" in m and ("method" in m or answers(m))
        )
        assert "method" not in message, message
        return message.get("result", message.get("error"))

    def call(self, method, **params):
        return self.reply(self.send(method, **params))

    def request(self):
        message = self.until(lambda m: "id" in m)
        assert "method" in message, message
        return message

    def choose(self, option, request=None):
        request = request or self.request()
        self.post(id=request["id"], result={"outcome": {"outcome": "selected", "optionId": option}})
        return request["params"]

    def new(self, cwd=None, servers=()):
        self.opened = self.call("session/new", cwd=str(cwd or self.ergo.cwd), mcpServers=servers)
        self.session = self.opened.get("sessionId")
        return self.session

    def load(self, session, cwd=None):
        self.session = session
        cwd = str(cwd or self.ergo.cwd)
        return self.call("session/load", sessionId=session, cwd=cwd, mcpServers=[])

    def begin(self, *blocks):
        prompt = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        return self.send("session/prompt", sessionId=self.session, prompt=prompt)

    def prompt(self, *blocks):
        return self.reply(self.begin(*blocks))

    def cancel(self):
        self.post(method="session/cancel", params={"sessionId": self.session})

    def set_mode(self, mode):
        return self.call("session/set_mode", sessionId=self.session, modeId=mode)

    def until_shown(self, text):
        self.until(lambda m: m.get("method") == "session/update" and text in json.dumps(m))

    def updates(self, *kinds):
        news = (m["params"] for m in self.seen if m.get("method") == "session/update")
        own = (each["update"] for each in news if each["sessionId"] == self.session)
        return [update for update in own if update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    def cards(self):
        """Each tool call, as it stands now."""
        cards = {}
        for update in self.updates("tool_call", "tool_call_update"):
            assert (update["toolCallId"] in cards) == (update["sessionUpdate"] != "tool_call")
            cards.setdefault(update["toolCallId"], {}).update(update)
        return list(cards.values())


@pytest.fixture(scope="module", name="shared")
def shared_fixture(tmp_path_factory):
    """One process for many tests, as it is for an editor's many sessions."""
    ergo = Ergo(tmp_path_factory.mktemp("acp").resolve())
    ergo.config.mkdir(parents=True)
    with Server() as model:
        ergo.env |= {"ERGO_MODEL": "openai-chat/m", "ERGO_BASE_URL": model.url}
        with Editor(ergo, "--context-window", 100_000) as editor:
            editor.model = model
            yield editor


@pytest.fixture(name="editor")
def editor_fixture(shared, tmp_path):
    shared.folder = tmp_path.resolve() / "project"
    shared.folder.mkdir()
    assert shared.new(shared.folder), shared.opened
    return shared

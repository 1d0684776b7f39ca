"""A real `ergo serve`, a client for it, and a model that does what each prompt says."""

import json
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import count
from types import SimpleNamespace

from ..core.model_server import CHAT, ModelServer, whole

TOKEN = "the-operators-token-0123456789"

AGENTS = {
    "lead": "role: main\ntools: read, write, edit, bash, subagent, questionnaire, todo\n"
    "delegates: helper",
    "helper": "role: meta\ntools: read, write, bash",
}


def script(*steps):
    """A prompt for `Puppet`: a step for each turn.

    A string is said. `call(...)`, or a list of them, is made. `slow(...)` and `status(...)` too.
    """
    return json.dumps(steps)


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def delegate(agent, *steps):
    return call("subagent", agent=agent, task=script(*steps))


def slow(seconds, step):
    return {"wait": seconds, "then": step}


def status(code, then=None, **headers):
    """The first request gets this status, and later ones `then`, if that is given."""
    return {"status": code, "headers": headers, "otherwise": then}


class Puppet(ModelServer):
    """It keeps no place in a script, so it serves any number of runs, and repeated requests.

    A user's message that is no script is answered with "You said: " and its text.
    """

    request_queue_size = 512

    def __init__(self):
        super().__init__()
        self.refused = set()

    def answer(self, seen):
        messages = seen.body["messages"]
        last = max(at for at, message in enumerate(messages) if message["role"] == "user")
        text = messages[last]["content"]
        text = text if isinstance(text, str) else text[0].get("text", "")
        if not text.startswith(('["', "[{", "[[")):
            return CHAT.says(f"You said: {text}")
        turn = sum(message["role"] == "assistant" for message in messages[last:])
        return self.play(json.JSONDecoder().raw_decode(text)[0][turn], (text, turn))

    def play(self, step, place):
        if isinstance(step, str):
            return CHAT.says(step)
        if "wait" in step:
            return [float(step["wait"]), *self.play(step["then"], place)]
        if "status" in step:
            if step["otherwise"] and place in self.refused:
                return self.play(step["otherwise"], place)
            self.refused.add(place)
            return whole(step["status"], {"error": {"message": "Not now."}}, **step["headers"])
        calls = [
            {"index": at, "id": f"c{place[1]}_{at}", "type": "function"}
            | {"function": {"name": one["tool"], "arguments": json.dumps(one["arguments"])}}
            for at, one in enumerate(step if isinstance(step, list) else [step])
        ]
        return CHAT.reply({"choices": [{"index": 0, "delta": {"tool_calls": calls}}]})


class Client:
    """Each call asserts its status: by default, any 2xx."""

    def __init__(self, port, token=TOKEN):
        self.port, self.token = port, token

    def open(self, method, path, body=None, headers=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        sent = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if not isinstance(body, bytes | None):
            body, sent["Content-Type"] = json.dumps(body).encode(), "application/json"
        connection.request(method, path, body, sent | (headers or {}))
        return connection, connection.getresponse()

    def request(self, method, path, body=None, headers=None):
        connection, response = self.open(method, path, body, headers)
        raw = response.read()
        connection.close()
        is_json = response.headers.get_content_type() == "application/json"
        found = json.loads(raw) if is_json and raw else None
        return SimpleNamespace(
            status=response.status, headers=response.headers, raw=raw, json=found
        )

    def __call__(self, method, path, body=None, *, code=None, headers=None):
        reply = self.request(method, path, body, headers)
        assert reply.status == code if code else reply.status < 300, (reply.status, reply.raw)
        return reply.json

    def get(self, path, **options):
        return self("GET", path, **options)

    def post(self, path, body=None, **options):
        return self("POST", path, body, **options)

    def start(self, *steps, **fields):
        return self.post("/v1/runs", {"prompt": script(*steps), **fields})

    def run(self, *steps, **fields):
        """Until it ends or pauses."""
        return self.wait(self.start(*steps, **fields))

    def wait(self, run):
        return self.get(f"/v1/runs/{run['id']}?wait=50")

    @contextmanager
    def events(self, path, headers=None):
        """An iterator of events, each with its frame's id under "id"."""
        connection, response = self.open("GET", path, None, headers)
        assert response.status == 200, (response.status, response.read())
        try:
            yield _events(response)
        finally:
            connection.close()


def _events(response):
    key = None
    for line in response:
        if line.startswith(b"id:"):
            key = line[3:].strip().decode()
            key = int(key) if key.isdigit() else key
        elif line.startswith(b"data:"):
            yield json.loads(line[5:]) | {"id": key}
            key = None


class Process:
    """A long-running command of the `ergo` fixture's, with its stderr in a file."""

    numbers = count()

    def __init__(self, ergo, *arguments, env=None):
        self.log_file = ergo.home / f"process-{next(self.numbers)}.log"
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*ergo.argv, *map(str, arguments)],
                cwd=ergo.cwd,
                env={**ergo.env, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self.log_file.read_text()

    def expect(self, pattern):
        def found():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return until(found, lambda: self.log)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        assert "Traceback" not in self.log, self.log


class Server(Process):
    def __init__(self, ergo, *arguments, env=None, port=0):
        env = {"ERGO_TOKEN": TOKEN} | (env or {})
        super().__init__(ergo, "serve", "--port", port, *arguments, env=env)
        self.port = int(self.expect(r"Serving at http://127\.0\.0\.1:(\d+)")[1])
        self.url, self.api = f"http://127.0.0.1:{self.port}", Client(self.port)


def prepare(ergo, model):
    """Gives the arguments that serve `AGENTS` on this model."""
    root = ergo.home / "root"
    (root / "agents").mkdir(parents=True, exist_ok=True)
    for name, header in AGENTS.items():
        text = f"---\nname: {name}\ndescription: The {name}.\n{header}\n---\nYou are {name}.\n"
        (root / "agents" / f"{name}.md").write_text(text)
    return "--root", root, "-a", "lead", "-m", "openai-chat/m", "--base-url", model.url


def until(look, explain=lambda: "", seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)
    return found

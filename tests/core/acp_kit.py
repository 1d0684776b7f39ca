"""A scripted external agent, and what it has heard."""

import json
import subprocess
import sys
import time
from pathlib import Path

OPTIONS = [
    {"optionId": kind, "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class Peer:
    def __init__(self, folder, *prompts, **script):
        self.folder = folder
        folder.mkdir()
        (folder / "script.json").write_text(json.dumps({"prompts": prompts, **script}))
        program = str(Path(__file__).with_name("acp_agent.py"))
        self.entry = {"command": sys.executable, "args": ["-IS", program, str(folder)]}

    def noted(self, name):
        path = self.folder / f"{name}.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def heard(self, method):
        return [each["params"] for each in self.noted("heard") if each.get("method") == method]

    @property
    def answers(self):
        return self.noted("answers")

    @property
    def errors(self):
        return [each.get("error", {}).get("message") for each in self.answers]

    @property
    def living(self):
        pids = ",".join(map(str, self.noted("pids")))
        states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True)
        return [state for state in states.stdout.split() if not state.startswith("Z")]


def permission(title="Drop the table", options=OPTIONS, **fields):
    call = {"toolCallId": "own", "title": title, "kind": "execute", **fields}
    return ["session/request_permission", {"toolCall": call, "options": options}]


def command(line, **fields):
    """Create a terminal, wait for it and fetch its output: three answers."""
    create = ["terminal/create", {"command": line, **fields}]
    return [create, ["terminal/wait_for_exit"], ["terminal/output"]]


def chosen(answer):
    return answer["outcome"].get("optionId", answer["outcome"]["outcome"])


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


CHILD = ["python", "note('pids', subprocess.Popen(['sleep', '300'], start_new_session=True).pid)"]

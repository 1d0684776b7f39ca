"""What the runs do, and the model that plays it, which is a process of its own."""

import random
import subprocess
import sys
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..core.kit import write_agent
from ..core.model_server import CHAT, DROP, HEAD, HOLD, chunk
from ..service.kit import Puppet, call, delegate, script, slow, status

ALLOWED = ("bash", "write", "mcp__s__*")
MCP_SERVER = {
    "command": sys.executable,
    "args": [
        "-IS",
        str(Path(__file__).parents[1] / "core" / "mcp_script.py"),
        '{"tools": ["echo", "wait", "die"], "log": "/dev/null"}',
    ],
}
LOOK, SEND, NAP = call("look", size=2000), call("send"), call("nap", seconds=600)
CUT, STALL = {"break": DROP}, {"break": HOLD}


class Kind(NamedTuple):
    weight: int
    steps: list
    ends: str = "completed"
    """`any` is cancelled at a random moment. `cancelled` would never end otherwise."""
    turns: int | None = None
    """A budget, which is raised once the run has stopped at it."""


KINDS = {
    "answer": Kind(40, ["Done."]),
    "tools": Kind(20, [[LOOK, call("read", path="notes.txt")], "Done."]),
    "tool exception": Kind(10, [[call("crash"), call("look", size="big")], "Done."]),
    "HTTP 400": Kind(10, [status(400)], "failed"),
    "HTTP 503 once": Kind(8, [status(503, "Done.", retry_after_ms=1)]),
    "cut stream": Kind(8, [CUT]),
    "budget": Kind(10, [LOOK, LOOK, "Done."], turns=1),
    "approval": Kind(14, [SEND, "Done."]),
    "delegation": Kind(10, [[delegate("helper", LOOK, "A."), delegate("helper", "B.")], "Done."]),
    "delegate's approval": Kind(6, [delegate("helper", SEND, "A."), "Done."]),
    "delegate fails": Kind(4, [delegate("helper", status(400)), "Done."]),
    "cancel anywhere": Kind(20, [slow(0.01, LOOK), delegate("helper", LOOK, "A."), "Done."], "any"),
    "cancel a stream": Kind(8, [STALL], "cancelled"),
    "cancel tools": Kind(8, [[NAP, delegate("helper", NAP)]], "cancelled"),
    "write": Kind(4, [call("write", path="out.txt", content="Text."), "Done."]),
    "shell": Kind(4, [call("bash", command="echo one | cat; exit 3"), "Done."]),
    "cancel a shell": Kind(4, [call("bash", command="sleep 600 & sleep 600")], "cancelled"),
    "MCP": Kind(8, [call("mcp__s__echo"), "Done."]),
    "cancel MCP": Kind(3, [call("mcp__s__wait"), "Done."], "any"),
    "MCP server dies": Kind(1, [call("mcp__s__die"), "Done."]),
}


class Job(NamedTuple):
    name: str
    kind: Kind
    prompt: str
    cancel_after: float | None
    chance: float
    """For a driver's own choices."""

    def check(self, ended, error):
        allowed = ("completed", "cancelled") if self.kind.ends == "any" else (self.kind.ends,)
        assert ended in allowed, f"A run of '{self.name}' is {ended}: {error}"


def jobs():
    """Without end, and the same each time. Every 200 hold each kind as often as its weight."""
    chance, number = random.Random(1), 0
    names = [name for name, kind in KINDS.items() for _ in range(kind.weight)]
    while True:
        chance.shuffle(names)
        for name in names:
            kind, number = KINDS[name], number + 1
            wait = 10 ** chance.uniform(-3.5, 0) if kind.ends in ("any", "cancelled") else None
            yield Job(name, kind, f"{script(*kind.steps)} {number}", wait, chance.random())


def write_project(folder):
    tools = "look, crash, nap, send, vitals, read, write, bash, subagent, mcp:s"
    write_agent(folder, "lead", role="main", tools=tools, delegates="helper")
    write_agent(folder, "helper", role="meta", tools="look, nap, send")
    (folder / "notes.txt").write_text("A note.\n" * 100)


class Model(Puppet):
    def __init__(self):
        super().__init__()
        self.requests = deque(maxlen=0)

    def play(self, step, place):
        if step not in (CUT, STALL):
            return super().play(step, place)
        if step == CUT and place in self.refused:
            return CHAT.says()
        self.refused.add(place)
        return [HEAD + chunk(*CHAT.text("Half of")), step["break"]]


@contextmanager
def model_url():
    command, top = [sys.executable, "-m", __name__], Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=top, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    print((model := Model()).url, flush=True)
    model.serve_forever()

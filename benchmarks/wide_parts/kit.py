"""The input at one scale, and the sheet on which times are noted."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.conftest import Ergo
from tests.core.model_server import CHAT, whole
from tests.service.kit import Puppet, call, delegate, script

CORE_TESTS = Path(__file__).parents[2] / "tests/core"
PROSE = "Some **bold** text, with `code` and a list:\n\n- one\n- two\n\n```python\nx = 1\n```\n\n"
INSTRUCTIONS = "Read the files that the task names, check each claim, and report back.\n" * 85
TEAM = {
    "lead": "role: main\ntools: read, write, subagent, questionnaire\ndelegates: middle, helper",
    "middle": "role: sub\ntools: subagent\ndelegates: helper",
    "helper": "role: meta\ntools: read",
    "chief": 'role: main\ntools: subagent\ndelegates: "*"',
}
WRITE = call("write", path="../note.txt", content="Noted.")
"""Outside the workspace, so it needs a human."""
QUESTION = call("questionnaire", questions=[{"id": "colour", "prompt": "Which?"}])


class Time(NamedTuple):
    cpu_ms: float
    wall_ms: float
    grows: bool
    """Whether its job grows with the input."""


Sheet = dict[tuple[str, str], Time]


class Model(Puppet):
    """What is no script, such as a request for a summary, gets a short answer."""

    def answer(self, seen):
        self.requests.clear()
        if seen.body is None:
            return whole(200, {"data": [{"id": "m"}]})
        text = [message for message in seen.body["messages"] if message["role"] == "user"][-1]
        is_script = str(text["content"]).startswith(('["', "[{", "[["))
        return super().answer(seen) if is_script else CHAT.says("OK")

    def finish_request(self, request, address):
        self.RequestHandlerClass.do_GET = self.RequestHandlerClass.do_POST
        super().finish_request(request, address)


class World(ExitStack):
    """A home, a workspace, a root and a model. The usual sizes are those at scale 1."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale, self.sheet = scale, Sheet()
        self.agents = 50 * scale  # of 6 KB
        self.files = 200 * scale  # of 4 KB, in the workspace
        self.sessions = 50 * scale
        self.turns = 30 * scale  # in one run, each reading a file
        self.runs = 20 * scale  # in one session
        self.answer = PROSE * 65 * scale + "The end."  # 5 KB
        self.width = 8 if scale == 1 else 64  # delegates; the most that a run may have

        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.ergo, self.model = Ergo(self.folder), self.enter_context(Model())
        self.ergo.env |= {"ERGO_MODEL": "openai-chat/m", "ERGO_BASE_URL": self.model.url}
        self.root = self.folder / "root"
        (self.root / "agents").mkdir(parents=True)
        crowd = {f"agent-{n}": "role: meta\ntools: read, grep" for n in range(self.agents)}
        for name, keys in (TEAM | crowd).items():
            text = f"---\nname: {name}\ndescription: The {name}.\n{keys}\n---\n{INSTRUCTIONS}"
            (self.root / f"agents/{name}.md").write_text(text)
        (self.ergo.cwd / "files").mkdir()
        for number in range(self.files):
            (self.ergo.cwd / f"files/{number}.txt").write_text(f"line of {number:011}\n" * 200)

    @contextmanager
    def timed(
        self, cpu: Callable[[], float], name: str, case: str = "", *, grows: bool = False
    ) -> Iterator[None]:
        used, began = cpu(), time.perf_counter()
        yield
        took = Time((cpu() - used) * 1e3, (time.perf_counter() - began) * 1e3, grows)
        self.sheet[name, case] = took

    def long_run(self) -> str:
        """Each request repeats those before, so ten times the turns send 100 times the bytes."""
        return script(*(call("read", path=f"files/{n}.txt") for n in range(self.turns)), "Done.")

    def writing_run(self) -> str:
        writes = [call("write", path=f"new/{n}.txt", content=PROSE) for n in range(self.turns)]
        return script(*writes, "Done.")

    def wide_run(self) -> str:
        tasks = [{"agent": "helper", "task": script(f"Part {n}.")} for n in range(self.width)]
        return script(
            [call("subagent", tasks=tasks[at : at + 8]) for at in range(0, self.width, 8)], "Done."
        )

    def deep_run(self) -> str:
        """Roles allow three levels. The lowest does the work."""
        lowest = call("subagent", agent="helper", task=self.long_run())
        return script(delegate("middle", lowest, "Done."), "Done.")

    def mcp_server(self) -> list[str]:
        tools = [f"tool_{n}" for n in range(20 * self.scale)]
        (log := self.folder / "mcp.log").touch()
        settings = {"tools": tools, "log": str(log)}
        return [sys.executable, str(CORE_TESTS / "mcp_script.py"), json.dumps(settings)]


def cpu_of(pid: int) -> Callable[[], float]:
    """Linux's clock for another process, which unlike /proc counts in nanoseconds."""
    return lambda: time.clock_gettime(~pid << 3 | 2)

"""Runs that are picked up again, each time by a new runtime and store."""

import asyncio

import pytest

from ergo_runtime import FileStore, Runtime, tool
from ergo_runtime.testing import ScriptedModel

from .kit import Played, write_agent


class Desk:
    def __init__(self, root, folder):
        self.root, self.folder, self.sent = root, folder, []

        @tool(tier="external")
        def send(to: str) -> str:
            self.sent.append(to)
            return f"sent to {to}"

        self.tools = [send]
        common = "send, write, read, bash, questionnaire"
        write_agent(
            root, "agent", role="main", tools=f"subagent, {common}", delegates="lead, worker"
        )
        write_agent(root, "lead", role="sub", tools="subagent", delegates="worker")
        write_agent(root, "worker", tools=common)

    def give(self, function):
        """Make this the entry agent's tool, beside `send`."""
        self.tools.append(function)
        write_agent(self.root, "agent", tools=f"send, {function.__name__}")

    def start(self, script, **settings):
        return self._play(script, lambda runtime: runtime.start("agent", "Go.", **settings))

    def resume(self, script, *decisions, **settings):
        """The decisions are for the last result's approvals, in order."""
        answers = dict(zip((a.id for a in self.last.approvals), decisions, strict=False))
        session = self.last.session_id
        return self._play(script, lambda runtime: runtime.resume(session, answers, **settings))

    def runtime(self, model=None):
        return Runtime(self.root, model=model, tools=self.tools, store=FileStore(self.folder))

    def forget_end(self, entries=1):
        """As if a crash had come before the log's last entries."""
        log = FileStore(self.folder).path(self.last.session_id)
        log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-entries]))

    def _play(self, script, begin):
        model = script if hasattr(script, "reply") else ScriptedModel(script)

        async def main():
            async with self.runtime(model) as runtime:
                self.run = begin(runtime)
                return [event async for event in self.run]

        played = Played(asyncio.run(main()), model)
        self.last = played.result
        return played


@pytest.fixture(name="desk")
def desk_fixture(root, tmp_path):
    return Desk(root, tmp_path / "log")

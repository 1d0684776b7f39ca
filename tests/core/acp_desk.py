"""Runs with a scripted external agent."""

import asyncio

import pytest

from ergo_runtime import (
    Decision,
    ExternalAgent,
    MemoryStore,
    Runtime,
)
from ergo_runtime.testing import ScriptedModel

from .acp_kit import Peer
from .kit import Played, write_agent

DONE = ["say", "Done."]


class Desk:
    """A workspace and a store, with `peer` as the external agent of each run."""

    def __init__(self, folder):
        self.folder, self.work, self.store = folder, folder / "work", MemoryStore()
        self.work.mkdir()
        self.settings, self.entry, self.roots = {}, {}, []

    def script(self, *prompts, **script):
        self.peer = Peer(self.folder / "peer", *prompts, **script)
        return self.peer

    def runtime(self):
        agents = {"peer": ExternalAgent(**self.peer.entry, **self.entry)}
        return Runtime(
            *self.roots, external_agents=agents, cwd=self.work, store=self.store, **self.settings
        )

    def follow(self, begin, cancel_at=None):
        async def main():
            async with self.runtime() as runtime:
                run, seen = begin(runtime), []
                async for event in run:
                    seen.append(event)
                    if cancel_at and isinstance(event, cancel_at):
                        run.cancel()
                return seen

        self.last = Played(asyncio.run(main()), None)
        return self.last

    def run(self, prompt="Go.", agent="peer", cancel_at=None, **options):
        return self.follow(lambda runtime: runtime.start(agent, prompt, **options), cancel_at)

    def again(self, prompt):
        return self.run(prompt, session=self.last.result.session_id)

    def decide(self, approved=True, **more):
        (approval,) = self.last.result.approvals
        decisions = {approval.id: Decision(approved, **more)}
        return self.follow(lambda runtime: runtime.resume(approval.session_id, decisions))

    def with_lead(self, script, delegates="peer"):
        self.roots = [self.folder / "root"]
        write_agent(self.roots[0], "lead", role="main", tools="subagent", delegates=delegates)
        self.settings["model"] = ScriptedModel(script)


@pytest.fixture(name="desk")
def desk_fixture(tmp_path):
    pytest.importorskip("acp")
    return Desk(tmp_path.resolve())


def write(path, content="new\n"):
    return ["fs/write_text_file", {"path": str(path), "content": content}]


def read(path, **more):
    return ["fs/read_text_file", {"path": str(path), **more}]

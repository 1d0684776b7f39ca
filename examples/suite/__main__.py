"""Embed the default suite: chief-agent and its specialists look into a small project."""

from pathlib import Path

from ergo_agent import default_runtime
from ergo_runtime import MemoryStore, Policy

from ..common import Setup, follow, launch, say
from .script import script


async def main(setup: Setup) -> None:
    # With a store of its own, a host writes nothing to the home folder.
    async with default_runtime(store=MemoryStore(), **setup.settings) as runtime:
        run = runtime.start(setup.prompt, policy=Policy("plan"))  # it may look, and not touch
        say(await follow(run, answers=True))


if __name__ == "__main__":
    question = "Have scout find where this project reads durations. Which units does it know?"
    launch(main, script, prompt=question, files=Path(__file__).parents[1] / "sample")

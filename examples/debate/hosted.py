"""A debate that an agent leads. It decides who speaks when: see agents/moderator.md."""

from pathlib import Path

from ergo_runtime import RunFailed, Runtime
from ergo_runtime.events import AgentFinished

from ..common import Setup, launch, say
from .scoring import Scores
from .script import MOTION, script


async def main(setup: Setup) -> None:
    silent = {"proposer", "opposer"}
    async with Runtime(Path(__file__).parent, **setup.settings) as runtime:
        run = runtime.start("moderator", setup.prompt, output=Scores)
        async for event in run:
            if isinstance(event, AgentFinished) and event.status == "completed":
                say(f"{event.agents[-1]}: {event.text}")
                silent.discard(event.agents[-1])
        scores = await run.value()
    if silent:  # a prompt can only ask for a procedure, so check that it was followed
        raise RunFailed(f"The moderator gave marks without hearing: {', '.join(sorted(silent))}.")
    say(scores.ruling())


if __name__ == "__main__":
    launch(main, script, prompt=MOTION)

"""Werewolf, for seven. A program leads it, and a `Table` decides who reads what."""

from pathlib import Path

from ergo_runtime import Program, Runtime

from ..common import Setup, follow, launch, say
from .game import werewolf
from .script import script


async def main(setup: Setup) -> None:
    game = Program(werewolf, agents=["player"], arguments={"seed": setup.seed})
    async with Runtime(Path(__file__).parent, tools=[werewolf], **setup.settings) as runtime:
        say(await follow(runtime.start(game)))


if __name__ == "__main__":
    launch(main, script, seeded=True)

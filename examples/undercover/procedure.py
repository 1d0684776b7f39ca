"""Who is undercover, as an explicit procedure: clues in order, a vote, and again."""

from pathlib import Path

from ergo_runtime import Program, Runtime, ToolContext, tool

from ..common import Setup, follow, launch, say
from .game import Game
from .script import script


@tool(tier="read_only")
async def undercover(context: ToolContext, seed: int) -> str:
    """Play one game."""
    game = Game(seed)
    while not game.outcome():
        for seat in game.alive:
            await game.clue(context, seat)
        await game.vote(context)
    return game.reveal()


async def main(setup: Setup) -> None:
    program = Program(undercover, agents=["player"], arguments={"seed": setup.seed})
    async with Runtime(Path(__file__).parent, tools=[undercover], **setup.settings) as runtime:
        say(await follow(runtime.start(program)))


if __name__ == "__main__":
    launch(main, script, seeded=True)

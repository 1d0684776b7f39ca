"""Who is undercover, led by an agent. It is never told the words, so it can't let them slip."""

from pathlib import Path

from ergo_runtime import Profile, RunFailed, Runtime, ToolContext, tool

from ..common import Setup, follow, launch, say
from .game import SEATS, Game
from .script import script

HOST = Profile(
    name="host",
    role="sub",
    tools=("hear", "hold_vote", "subagent"),  # a tool can run only its caller's delegates
    delegates=("player",),
    instructions="""\
You lead a game of Who is undercover. The players have their secret words, which you don't know.

In each round, call `hear` once for each player who is still in, and then `hold_vote`. You choose
the order. Speaking last is an advantage, so vary it, and start with whoever drew the most votes.
Each result says what is still to do. Reach the players only through those two tools.

Go on until a result says that the game is over. Then sum it up in a sentence or two.""",
)


@tool(tier="read_only", concurrent=False)
async def hear(context: ToolContext[Game], player: str) -> str:
    """Have one player give a clue, which all hear."""
    return await context.deps.clue(context, player)


@tool(tier="read_only", concurrent=False)
async def hold_vote(context: ToolContext[Game]) -> str:
    """Have the players vote one of them out, once all have spoken."""
    return await context.deps.vote(context)


async def main(setup: Setup) -> None:
    root, game = Path(__file__).parent, Game(setup.seed)
    async with Runtime(root, tools=[hear, hold_vote], deps=game, **setup.settings) as runtime:
        closing = await follow(runtime.start(HOST, f"The players are {', '.join(SEATS)}."))
    say(f"host: {closing}")
    if not game.outcome():
        raise RunFailed("The host stopped before the game was decided.")
    say(game.reveal())


if __name__ == "__main__":
    launch(main, script, seeded=True)

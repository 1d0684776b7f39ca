"""A debate of two rounds, as a graph: see graphs/debate.yaml."""

from pathlib import Path

from ergo_runtime import Runtime, load_graph

from ..common import Setup, follow, launch, say
from .scoring import Scores
from .script import MOTION, script


async def main(setup: Setup) -> None:
    root = Path(__file__).parent
    async with Runtime(root, **setup.settings) as runtime:
        run = runtime.start(load_graph("debate", [root]), setup.prompt, output=Scores)
        say((await follow(run, answers=True)).ruling())


if __name__ == "__main__":
    launch(main, script, prompt=MOTION)

"""The core alone: one agent in Markdown, and one tool in Python."""

from pathlib import Path

from ergo_runtime import Runtime

from ..common import Setup, launch, say
from .script import script
from .tools import TOOLS


async def main(setup: Setup) -> None:
    async with Runtime(Path(__file__).parent, tools=TOOLS, **setup.settings) as runtime:
        say(await runtime.start("support", setup.prompt).value())


if __name__ == "__main__":
    launch(main, script, prompt="Where is order 7?")

"""A graph of five stages turns notes into a short paper: see graphs/paper.yaml."""

import re
from pathlib import Path

from ergo_runtime import RunFailed, Runtime, load_graph

from ..common import Setup, follow, launch, say
from .script import script

ROOT = Path(__file__).parent


async def main(setup: Setup) -> None:
    async with Runtime(ROOT, **setup.settings) as runtime:
        run = runtime.start(load_graph("paper", [ROOT]), setup.prompt)
        paper = await follow(run, answers=True)

    cited = set(re.findall(r"\[([\w-]+\.txt)\]", paper))
    if invented := cited - {note.name for note in setup.settings["cwd"].iterdir()}:
        raise RunFailed(f"The paper cites notes that don't exist: {', '.join(sorted(invented))}.")
    if not cited:
        raise RunFailed("The paper cites no note.")
    say(f"Checked: it cites {', '.join(sorted(cited))}.")


if __name__ == "__main__":
    launch(main, script, prompt="Does a build cache make our CI faster?", files=ROOT / "notes")

"""An engineer mends a copy of a small project. The host doesn't take its word for it."""

from pathlib import Path

from ergo_runtime import Policy, RunFailed, Runtime

from ..common import Setup, follow, launch, say
from .script import script
from .tools import TOOLS, failures

POLICY = Policy("acceptEdits", allow=("run_tests",), deny=("write(tests.txt)", "edit(tests.txt)"))


async def main(setup: Setup) -> None:
    root, project = Path(__file__).parent, setup.settings["cwd"]
    async with Runtime(root, tools=TOOLS, deps=project, **setup.settings) as runtime:
        say(await follow(runtime.start("engineer", setup.prompt, policy=POLICY)))
    if failures(project):
        raise RunFailed("Checked: the tests still fail.")
    say("Checked: the tests pass.")


if __name__ == "__main__":
    sample = Path(__file__).parents[1] / "sample"
    launch(main, script, prompt="A test fails. Find the cause and fix it.", files=sample)

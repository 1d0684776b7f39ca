"""What every example shares: its flags, a scratch workspace, and printing."""

import argparse
import asyncio
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any, TypedDict, TypeVar

from ergo_runtime import Budget, ErgoError, InputError, Model, Run
from ergo_runtime.events import AgentFinished, ToolFinished, ToolProgress

T = TypeVar("T")


class Settings(TypedDict):
    """Arguments for a `Runtime`."""

    model: str | Model
    base_url: str | None
    cwd: Path
    budget: Budget


@dataclass(frozen=True)
class Setup:
    settings: Settings
    prompt: str
    seed: int


def launch(
    main: Callable[[Setup], Coroutine[Any, Any, None]],
    script: Callable[[], Model],
    *,
    prompt: str = "",
    files: Path | None = None,
    seeded: bool = False,
) -> None:
    """Runs `main` in a temporary copy of `files`, on the script unless --model is given."""
    parser = argparse.ArgumentParser(description=sys.modules[main.__module__].__doc__)
    parser.set_defaults(prompt=prompt, seed=0)
    parser.add_argument("--model", help="PROVIDER/ID, in place of the scripted model")
    parser.add_argument("--base-url", help="where that model is served")
    if prompt:
        parser.add_argument("--prompt", help="in place of: %(default)s")
    if seeded:
        parser.add_argument("--seed", type=int, help="decides who is dealt what")
    flags = parser.parse_args()
    if flags.model is None and (flags.base_url or flags.prompt != prompt):
        parser.error("--base-url and --prompt are for a real model. Add --model PROVIDER/ID.")

    with tempfile.TemporaryDirectory() as workspace:
        if files:
            shutil.copytree(files, workspace, dirs_exist_ok=True)
        settings = Settings(
            model=script() if flags.model is None else flags.model,
            base_url=flags.base_url,
            cwd=Path(workspace),
            budget=Budget(turns=200, seconds=1200),
        )
        try:
            asyncio.run(main(Setup(settings, flags.prompt, flags.seed)))
        except ErgoError as error:
            print(_plain(f"error: {error}"), file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            sys.exit(130)


async def follow(run: Run[T], *, answers: bool = False) -> T:
    """Prints a run's calls and progress and, if asked, its delegates' answers. Gives its value."""
    async for event in run:
        match event:
            case ToolProgress(text=text):
                say(text)
            # A graph or a program is itself a call, and is left out.
            case ToolFinished(result=done) if done.tool_name not in ("graph", event.agents[-1]):
                say(f"  [{event.agents[-1]}: {done.tool_name}] {shorten(done.text, 60)}")
            case AgentFinished(status="completed", text=text) if answers:
                say(f"{event.agents[-1]}: {text}")
    return await run.value()


def say(text: str) -> None:
    print(_plain(text), flush=True)


def _plain(text: str) -> str:
    """A model's words must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)

import asyncio
import sys
from typing import Annotated, BinaryIO

import typer

from ergo_runtime.errors import InputError

from ..following import follow, reserved_stdout
from ..launching import chosen_session, launch
from . import options

MAX_PROMPT_BYTES = 16 << 20


@options.with_run_options
def run_command(
    flags: options.RunOptions,
    prompt: Annotated[str, typer.Argument(help="What to do, or - to read it from standard input.")],
    attach: options.AttachOption = None,
    plan: options.PlanOption = False,
    continue_: options.ContinueOption = False,
    session: options.SessionOption = None,
    as_json: options.EventsOption = False,
) -> None:
    """Run an agent on a prompt.

    Example: `ergo run "What does this project do?" -m anthropic/MODEL`
    """
    session = chosen_session(session, continue_, flags.cwd)
    text = _read_stdin() if prompt == "-" else prompt
    attachments = [path.absolute() for path in attach or ()]

    async def main(stdout: BinaryIO) -> int:
        host, runtime, name = await launch(
            flags.settings, flags.agent, flags.root, flags.cwd, trust=flags.trust, session=session
        )
        return await follow(
            runtime,
            lambda approver: runtime.start(
                name, text, session=session, approver=approver, attachments=attachments, plan=plan
            ),
            stdout,
            as_json=as_json,
            approve_flags=" --trust" if flags.trust and host.project.declared.tools else "",
        )

    with reserved_stdout() as stdout:
        raise typer.Exit(asyncio.run(main(stdout)))


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_PROMPT_BYTES + 1)
    if len(data) > MAX_PROMPT_BYTES:
        raise InputError(
            "The prompt is larger than 16 MiB.", "Put it in a file for the agent to read."
        )
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"Standard input is not UTF-8, at byte {error.start}.", "Convert it."
        ) from None

import asyncio
import os
from typing import Annotated

import typer

from ergo_runtime.errors import InputError

from ..launching import chosen_session
from . import options


@options.with_run_options
def chat_command(
    flags: options.RunOptions,
    prompt: Annotated[
        str | None, typer.Argument(metavar="[PROMPT]", help="The first message.")
    ] = None,
    attach: options.AttachOption = None,
    plan: options.PlanOption = False,
    continue_: options.ContinueOption = False,
    session: options.SessionOption = None,
) -> None:
    """Talk with an agent in the terminal.

    Example: `ergo chat -m anthropic/MODEL --permission-mode acceptEdits`
    """
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        fix = "In a script or a pipe, use `ergo run PROMPT`, or `ergo run -` for standard input."
        raise InputError("The chat needs a terminal.", fix)
    from ..chat.chat import Chat
    from ..chat.conversation import Conversation

    session = chosen_session(session, continue_, flags.cwd)
    talk = Conversation(flags)
    attachments = [path.absolute() for path in attach or ()]

    async def main() -> int:
        await talk.open(session)
        talk.planning |= plan
        return await Chat(talk, attachments).main(prompt)

    raise typer.Exit(asyncio.run(main()))

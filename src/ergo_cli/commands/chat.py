import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.settings import Settings
from ergo_runtime.errors import InputError

from ..launching import chosen_session
from . import options


def chat_command(
    prompt: Annotated[
        str | None, typer.Argument(metavar="[PROMPT]", help="The first message.")
    ] = None,
    agent: options.AgentOption = None,
    model: options.ModelOption = None,
    base_url: options.BaseUrlOption = None,
    fallback: options.FallbackOption = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Send an image, audio, PDF or text file."),
    ] = None,
    root: options.RootOption = None,
    cwd: options.CwdOption = None,
    permission_mode: options.ModeOption = None,
    allow: options.AllowOption = None,
    deny: options.DenyOption = None,
    plan: options.PlanOption = False,
    trust: options.TrustOption = False,
    continue_: options.ContinueOption = False,
    session: options.SessionOption = None,
    idle_timeout: options.IdleOption = None,
    context_window: options.WindowOption = None,
    max_turns: options.TurnsOption = None,
    max_tokens: options.TokensOption = None,
    max_cost: options.CostOption = None,
    max_seconds: options.SecondsOption = None,
) -> None:
    """Talk with an agent in the terminal.

    Example: `ergo chat -m anthropic/MODEL --permission-mode acceptEdits`
    """
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        fix = "In a script or a pipe, use `ergo run PROMPT`, or `ergo run -` for standard input."
        raise InputError("The chat needs a terminal.", fix)
    from ..chat.chat import Chat
    from ..chat.conversation import Conversation, Flags

    flags = Settings(
        model=model,
        base_url=base_url,
        fallbacks=fallback or None,
        permission_mode=permission_mode,
        allow=allow or (),
        deny=deny or (),
        idle_timeout=idle_timeout,
        context_window=context_window,
        max_turns=max_turns,
        max_tokens=max_tokens,
        max_cost=max_cost,
        max_seconds=max_seconds,
    )
    session = chosen_session(session, continue_, cwd)
    talk = Conversation(Flags(flags, agent, root and root.absolute(), cwd, trust))
    attachments = [path.absolute() for path in attach or ()]

    async def main() -> int:
        await talk.open(session)
        talk.planning |= plan
        return await Chat(talk, attachments).main(prompt)

    raise typer.Exit(asyncio.run(main()))

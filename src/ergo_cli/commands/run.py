import asyncio
import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from ergo_agent.settings import Settings
from ergo_runtime.errors import InputError

from ..following import follow, reserved_stdout
from ..launching import chosen_session, launch
from . import options

MAX_PROMPT_BYTES = 16 << 20


def run_command(
    prompt: Annotated[str, typer.Argument(help="What to do, or - to read it from standard input.")],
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
    as_json: options.EventsOption = False,
) -> None:
    """Run an agent on a prompt.

    Example: `ergo run "What does this project do?" -m anthropic/MODEL`
    """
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
    text = _read_stdin() if prompt == "-" else prompt
    attachments = [path.absolute() for path in attach or ()]

    async def main(stdout: BinaryIO) -> int:
        host, runtime, name = await launch(flags, agent, root, cwd, trust=trust, session=session)
        return await follow(
            runtime,
            lambda approver: runtime.start(
                name, text, session=session, approver=approver, attachments=attachments, plan=plan
            ),
            stdout,
            as_json=as_json,
            approve_flags=" --trust" if trust and host.project.declared.tools else "",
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

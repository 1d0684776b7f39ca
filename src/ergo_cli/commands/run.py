import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import typer

from ergo_agent.mcp_setup.prompts import expand_prompt, is_prompt_command
from ergo_runtime.errors import InputError
from ergo_runtime.messages import Image
from ergo_runtime.resources.layout import find_layout

from ..following import follow, reserved_stdout
from ..launching import chosen_session, launch, launch_graph, trust_flag
from . import options, values

MAX_PROMPT_BYTES = 16 << 20
MAX_SCHEMA_BYTES = 4 << 20


@options.with_run_options
def run_command(
    flags: options.RunOptions,
    prompt: Annotated[
        str,
        typer.Argument(help="What to do, or - to read it from standard input.", metavar="PROMPT"),
    ],
    graph: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Run a graph of agents, in place of one agent.",
            autocompletion=values.graphs,
        ),
    ] = None,
    attach: options.AttachOption = None,
    plan: options.PlanOption = False,
    continue_: options.ContinueOption = False,
    session: options.SessionOption = None,
    output_schema: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Print the answer as JSON that fits this JSON Schema."),
    ] = None,
    as_json: options.EventsOption = False,
) -> None:
    """Run an agent or a graph on a prompt.

    Example: `ergo run "What does this project do?" -m anthropic/MODEL`
    """
    if graph is not None and flags.agent:
        raise InputError("--graph and --agent both say what to run.", "Give one of them.")
    if graph is None and flags.root and not (flags.agent or session or continue_):
        graph = find_layout(flags.root).entry_graph
    output = None if output_schema is None else _read_schema(output_schema)
    session = chosen_session(session, continue_, flags.cwd)
    text = _read_stdin() if prompt == "-" else prompt
    attachments = [path.absolute() for path in attach or ()]

    async def main(stdout: BinaryIO) -> int:
        settings, root, cwd, trust = flags.settings, flags.root, flags.cwd, flags.trust
        host, runtime, name = await (
            launch(settings, flags.agent, root, cwd, trust=trust, session=session)
            if graph is None
            else launch_graph(settings, graph, root, cwd, trust=trust, session=session)
        )
        words, images = text, list[Image]()
        if served := is_prompt_command(text):
            async with AsyncExitStack() as on_failure:
                on_failure.push_async_callback(runtime.aclose)
                words, images = await expand_prompt(host, runtime, text)
                on_failure.pop_all()
        return await follow(
            runtime,
            lambda approver: runtime.start(
                name,
                words,
                literal=served,
                session=session,
                approver=approver,
                attachments=[*images, *attachments],
                plan=plan,
                output=output,
            ),
            stdout,
            as_json=as_json,
            typed=output is not None,
            approve_flags=trust_flag(host, runtime, given=trust),
        )

    with reserved_stdout() as stdout:
        raise typer.Exit(asyncio.run(main(stdout)))


def _read_schema(path: Path) -> dict[str, Any]:
    from ergo_runtime.schema_limits import checked

    try:
        with path.open("rb") as file:  # which may be a pipe, as with <(...)
            data = file.read(MAX_SCHEMA_BYTES + 1)
        if len(data) > MAX_SCHEMA_BYTES:
            raise InputError("The schema is larger than 4 MiB.", "Ask for less at once.")
        return checked(msgspec.json.decode(data.decode("utf-8-sig"), type=dict[str, Any]))
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Name a JSON Schema file.", path=path) from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        fix = "Give a JSON Schema, as a JSON object in UTF-8."
        raise InputError(f"It can't be read: {error}.", fix, path=path) from None
    except InputError as error:
        raise InputError(error.cause, error.fix, path=path) from None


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

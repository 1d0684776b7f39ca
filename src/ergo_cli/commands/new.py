"""`ergo new`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ergo_runtime.errors import InputError
from ergo_runtime.text import well_formed

from ..core_parts import HELP as PARTS_HELP
from ..output import JsonOption, say, say_json
from ..progress import working
from ..scaffolding.blueprint import DEFAULT_ROLE, Blueprint, check_role, draw_up
from ..scaffolding.names import DEFAULT_NAME, check_name
from ..scaffolding.questions import ask
from ..scaffolding.render import first_commands, generate
from ..staging import refuse_existing
from . import values

_ROLES = "meta works alone, sub delegates to metas, main to subs and metas"


def new_command(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Names the agent, its script and its folder.")
    ] = None,
    name_option: Annotated[
        str | None, Option("--name", metavar="NAME", help="The same, as an option.")
    ] = None,
    role: Annotated[
        str | None,
        Option(
            "--role",
            metavar="main|sub|meta",
            help=f"{_ROLES}.",
            autocompletion=values.one_of("main", "sub", "meta"),
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-output", help="The folder to create; by default ./NAME.", metavar="DIR"
        ),
    ] = None,
    tools: Annotated[
        str | None, Option(metavar="A,B", help="Exactly the agent's tools, or none.")
    ] = None,
    model: Annotated[str | None, Option(metavar="PROVIDER/ID", help="The default model.")] = None,
    module: Annotated[str | None, Option(help="The app's import name.", metavar="NAME")] = None,
    license: Annotated[
        str | None, Option(help="The project's licence, such as MIT.", metavar="ID")
    ] = None,
    description: Annotated[
        str | None, Option(help="What the agent is for.", metavar="TEXT")
    ] = None,
    core: Annotated[
        str | None,
        Option(metavar="REQUIREMENT", help="Depend on this ergo-core instead of carrying a copy."),
    ] = None,
    parts: Annotated[list[str] | None, Option("--with", metavar="A,B", help=PARTS_HELP)] = None,
    package_only: Annotated[
        bool, Option("--package-only", help="Make an Agent Package, with no Python.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Create an agent app, with a script, an example tool and offline tests.

    Example: `ergo new reviewer --role meta --tools read,grep`
    """
    if name is None:
        name = name_option
    elif name_option not in (None, name):
        raise InputError(f"Two names were given: '{name}' and '{name_option}'.", "Give one.")
    if name is None:
        name = ask("Name", DEFAULT_NAME, lambda answer: _check_answer(answer, output))
    if role is None:
        check_name(name)
        role = ask(f"Role ({_ROLES})", DEFAULT_ROLE, check_role)
    blueprint = draw_up(
        name,
        role,
        tools=tools,
        module=module,
        description=description,
        model=model,
        license=license,
        core=core,
        parts=parts or (),
        package_only=package_only,
    )
    folder = output or Path(name)
    with working(f"Creating {folder}"):
        entry = generate(blueprint, folder)
    _report(blueprint, folder, entry, json)


def _check_answer(name: str, output: Path | None) -> None:
    check_name(name)
    if output is None:
        refuse_existing(Path(name))


def _report(blueprint: Blueprint, folder: Path, entry: Path, json: bool) -> None:
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    commands = [f"cd {shlex.quote(place)}", *first_commands(blueprint)]
    delegates = list(blueprint.delegates.values())
    if json:
        say_json(
            {
                "name": blueprint.name,
                "role": blueprint.role,
                "tools": blueprint.tools,
                "delegates": delegates,
                "module": blueprint.module,
                "path": well_formed(os.path.abspath(folder)),
                "entry": well_formed(os.path.abspath(entry)),
                "next": list(map(well_formed, commands)),
            }
        )
        return
    say(f"Created the {blueprint.role} agent {blueprint.name}.")
    say(f"  instructions  {entry}")
    say(f"  tools         {', '.join(blueprint.tools) or 'none'}")
    if delegates:
        say(f"  delegates     {', '.join(delegates)}")
    say("\nNext:\n" + "\n".join(f"  {command}" for command in commands))
    if blueprint.module:
        say("\n`ergo test` and `ergo chat --trust` work in that folder with no install.")
    if not blueprint.model:
        say("\nPROVIDER/ID is anthropic/ID with ANTHROPIC_API_KEY set, or openai-chat/ID with")
        say("ERGO_BASE_URL set to any OpenAI-compatible server.")

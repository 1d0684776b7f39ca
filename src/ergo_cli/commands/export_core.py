"""`ergo export-core`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ergo_runtime import __version__
from ergo_runtime.errors import InputError

from ..core_export import add_parts, export_core, part_requirements
from ..core_parts import HELP, chosen_parts
from ..output import JsonOption, say, say_json
from ..progress import working


def export_core_command(
    output: Annotated[
        Path | None,
        typer.Option("-output", "--output", metavar="DIR", help="The folder to create."),
    ] = None,
    wanted: Annotated[list[str] | None, typer.Option("--with", metavar="A,B", help=HELP)] = None,
    app: Annotated[
        Path | None,
        typer.Option("--add-to", metavar="APP", help="Add the parts to this app's core instead."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write the runtime alone as a Python project, ergo-core, with its tests.

    Example: `ergo export-core --output ergo-core`
    """
    parts = chosen_parts(wanted or ())
    requirements, names = part_requirements(parts), ", ".join(parts)
    if output and not app:
        with working("Exporting the core"):
            export_core(output, parts)
        path, held = output, f"the parts {names}" if parts else "no optional parts (see --with)"
        text = f"Exported ergo-core {__version__} to {output}, with {held}."
        text += "\nIts README says how to install it."
    elif app and parts and not output:
        path = add_parts(app, parts)
        text = f"{path} now has {names}."
        if requirements:
            text += f"\nAdd to the dependencies in pyproject.toml: {json.dumps(requirements)[1:-1]}"
        text += "\nInstall the app again to use it."
    else:
        fix = "Give -output DIR for a new project, or --with PARTS --add-to APP for an app."
        raise InputError("It is not clear where the core should go.", fix)
    if as_json:
        facts = {"path": path.absolute(), "parts": parts, "requirements": requirements}
        say_json({"name": "ergo-core", "version": __version__, **facts})
    else:
        say(text)

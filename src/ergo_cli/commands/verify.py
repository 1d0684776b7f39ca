"""`ergo verify`"""

from pathlib import Path
from typing import Annotated

import typer

from ..checking.opening import opened
from ..checking.verification import verify_folder, verify_installed
from ..output import JsonOption, say, say_json
from ..progress import working


def verify_command(
    package: Annotated[
        str,
        typer.Argument(
            metavar="PACKAGE",
            help="A folder, an archive, an installed package's name, or a source.",
        ),
    ],
    allow_unhashed: Annotated[
        bool, typer.Option("--allow-unhashed", help="Exit 0 for a package that has no hashes.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check that no file of a package is changed, missing or added.

    Example: `ergo verify dist/reviewer`
    """
    with working("Verifying"), opened(package) as found:
        result = verify_folder(found) if isinstance(found, Path) else verify_installed(found)
    if as_json:
        say_json(result)
    else:
        say("\n".join(result.lines()))
    if result.status == "failed" or (result.status == "unhashed" and not allow_unhashed):
        raise typer.Exit(1)

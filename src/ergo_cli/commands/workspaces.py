"""`ergo workspaces`: run on a machine that has the volume, with the service's database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ergo_runtime.errors import InputError

from ..output import JsonOption, note, say, say_json
from .serve import require_extra
from .tokens import DatabaseOption, DataOption, on_database

if TYPE_CHECKING:
    from ergo_service.storage.database import Database

workspaces_command = typer.Typer(
    no_args_is_help=True,
    help="Check the workspaces of `ergo worker`, or accept restored ones.\n\n"
    "Example: `ergo workspaces accept /srv/workspaces`",
)


@workspaces_command.command("check")
def _check(
    data: DataOption = None, database: DatabaseOption = "", as_json: JsonOption = False
) -> None:
    """Say which workspaces this machine has. The exit code is 1 unless it has them all.

    Example: `ergo workspaces check --data /srv/ergo`
    """
    require_extra()
    from ergo_service.work.marking import Marking

    found = on_database(data, database, lambda db: Marking(db).survey())
    if as_json:
        say_json([{"path": folder, "fault": why} for folder, why in found.items()])
    elif found:
        say("\n".join(f"{folder}: {why or 'ok'}" for folder, why in found.items()))
    else:
        note("No worker has marked a workspace yet.")
    raise typer.Exit(1 if any(found.values()) else 0)


@workspaces_command.command("accept")
def _accept(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="With the workspaces below it.")],
    data: DataOption = None,
    database: DatabaseOption = "",
    as_json: JsonOption = False,
) -> None:
    """Take this machine's folders as they are, as after a restore. A missing one starts empty.

    Example: `ergo workspaces accept /srv/workspaces`
    """
    require_extra()
    from ergo_service.work.marking import Marking

    async def accept(db: "Database") -> list[str]:
        marking, top = Marking(db), folder.resolve()
        found = await marking.survey()
        if not (chosen := [path for path in found if Path(path).is_relative_to(top)]):
            fix = "`ergo workspaces check` lists them."
            raise InputError("The service has no workspace here.", fix, path=top)
        for path in (wrong := [path for path in chosen if found[path]]):
            await marking.accept(path)
        return wrong

    accepted = on_database(data, database, accept)
    if as_json:
        return say_json({"accepted": accepted})
    if not accepted:
        return note("These are already the service's workspaces.")
    say("\n".join(f"Accepted {path}" for path in accepted))
    return note("Every other copy is now refused. Resume the runs that have stopped.")

"""`ergo tokens`: straight on the service's database, so it works when every token is lost."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ergo_runtime.errors import InputError

from ..output import JsonOption, note, say, say_json
from . import values
from .serve import DEFAULT_PORT, default_data, require_extra

if TYPE_CHECKING:
    from ergo_service.storage.database import Database
    from ergo_service.tokens import TokenInfo

T = TypeVar("T")

tokens_command = typer.Typer(
    no_args_is_help=True,
    help="Make, list and revoke the tokens of `ergo serve`.\n\n"
    "Example: `ergo tokens create ci --scope run --days 90`",
)

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The token's name.")]
DataOption = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="The data folder that `ergo serve` has.")
]
DatabaseOption = Annotated[
    str, typer.Option(metavar="URL", help="The service's database. Or set ERGO_DATABASE_URL.")
]


@tokens_command.command("create")
def _create(
    name: NameArgument,
    scopes: Annotated[
        list[str] | None,
        typer.Option(
            "--scope",
            metavar="SCOPE",
            help="run (the default), approve or admin.",
            autocompletion=values.several_of("run", "approve", "admin"),
        ),
    ] = None,
    caller: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose sessions it reaches. By default its own name."),
    ] = None,
    days: Annotated[float | None, typer.Option(metavar="N", help="Until it expires.")] = None,
    data: DataOption = None,
    database: DatabaseOption = "",
    as_json: JsonOption = False,
) -> None:
    """Make a token, and print it. It can't be shown again.

    Example: `ergo tokens create ci --scope run --days 90`
    """
    require_extra()
    from ergo_service.tokens import create

    wanted = [scope.strip() for given in scopes or ["run"] for scope in given.split(",")]
    seconds = None if days is None else days * 86_400
    issued = on_database(data, database, lambda db: create(db, name, caller, wanted, seconds))
    if as_json:
        return say_json(issued)
    note(f"Made '{name}' for the caller '{issued.caller}'. It can't be shown again.")
    return say(issued.token)


@tokens_command.command("list")
def _list(
    data: DataOption = None, database: DatabaseOption = "", as_json: JsonOption = False
) -> None:
    """List the tokens, with the revoked and the expired.

    Example: `ergo tokens list`
    """
    require_extra()
    from ergo_service.tokens import listing

    found = on_database(data, database, listing)
    if as_json:
        return say_json(found)
    if not found:
        return note("There are no tokens. `ergo tokens create NAME` makes one.")
    rows = [("NAME", "CALLER", "SCOPES", "STATUS", "EXPIRES"), *map(_row, found)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


@tokens_command.command("revoke")
def _revoke(
    name: NameArgument,
    data: DataOption = None,
    database: DatabaseOption = "",
    as_json: JsonOption = False,
) -> None:
    """Revoke a token. Revoking `operator` also signs every browser out.

    Example: `ergo tokens revoke ci`
    """
    require_extra()
    from ergo_service.callers import OPERATOR
    from ergo_service.tokens import revoke

    revoked = on_database(data, database, lambda db: revoke(db, name))
    if as_json:
        return say_json(revoked)
    if name == OPERATOR:
        note("A token in ERGO_TOKEN stays valid. Without one, the next start makes a new token.")
    return say(f"Revoked '{name}'.")


@tokens_command.command("link")
def _link(
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="Where the browser reaches the server.")
    ] = f"http://127.0.0.1:{DEFAULT_PORT}",
    data: DataOption = None,
    database: DatabaseOption = "",
    as_json: JsonOption = False,
) -> None:
    """Print a link that signs one browser in to the console, as the operator.

    Example: `ergo tokens link --url https://agents.example.com`
    """
    require_extra()
    from ergo_service.sign_in import issue_code

    link = f"{url.rstrip('/')}/#sign-in={on_database(data, database, issue_code)}"
    return say_json({"link": link}) if as_json else say(link)


def _row(token: "TokenInfo") -> tuple[str, ...]:
    expires = f"{token.expires_at.astimezone():%Y-%m-%d %H:%M}" if token.expires_at else "never"
    return token.name, token.caller, ",".join(token.scopes), token.status, expires


def on_database(data: Path | None, url: str, job: Callable[["Database"], Awaitable[T]]) -> T:
    from ergo_service.storage.database import Database
    from ergo_service.storage.migrating import migrate

    place: str | Path = url or os.environ.get("ERGO_DATABASE_URL", "")
    if not place and not (place := (data or default_data()) / "ergo.db").is_file():
        fix = "Start `ergo serve` once, or give the --data or --database that it has."
        raise InputError("There is no database here.", fix, path=place)

    async def run() -> T:
        database = Database(place)
        try:
            await migrate(database)
            return await job(database)
        finally:
            await database.aclose()

    return asyncio.run(run())

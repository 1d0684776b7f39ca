import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from ergo_agent.host import Host
from ergo_agent.mcp_setup.editing import NewServer, remove_server
from ergo_agent.mcp_setup.signing import sign_out
from ergo_agent.views.wording import one_line
from ergo_runtime.errors import ErgoError
from ergo_runtime.text import json_value

from .. import mcp_actions
from ..output import JsonOption, note, say, say_json
from ..progress import working
from ..views.mcp_servers import server_lines, server_rows
from . import values
from .mcp_serve import serve_command
from .options import TrustOption

if TYPE_CHECKING:
    from ergo_runtime.integrations.mcp.listings import ServerStatus, ToolInfo
    from ergo_runtime.runtime import Runtime

mcp_command = typer.Typer(
    no_args_is_help=True,
    help="Use MCP servers, or offer your agents as one.\n\nExample: `ergo mcp list`",
)

Name = Annotated[
    str,
    typer.Argument(metavar="NAME", help="The server's name.", autocompletion=values.mcp_servers),
]
ProjectOption = Annotated[
    bool, typer.Option("--project", help="In the project's file, not in your own.")
]


@mcp_command.command("add")
def add_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call it.")],
    target: Annotated[
        list[str],
        typer.Argument(metavar="URL | -- COMMAND...", help="Where it is, or what to run."),
    ],
    env: Annotated[
        list[str] | None,
        typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="A variable for the program."),
    ] = None,
    header: Annotated[
        list[str] | None,
        typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="A header for the URL."),
    ] = None,
    bearer_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Send its value as a bearer token.")
    ] = None,
    sse: Annotated[bool, typer.Option("--sse", help="It speaks the old SSE transport.")] = False,
    client_id: Annotated[
        str | None, typer.Option(metavar="ID", help="An OAuth client that you registered.")
    ] = None,
    client_secret_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Holds that client's secret.")
    ] = None,
    scope: Annotated[
        list[str] | None,
        typer.Option("--scope", metavar="SCOPE", help="An OAuth scope to ask for."),
    ] = None,
    redirect_port: Annotated[
        int | None, typer.Option(metavar="PORT", help="Where a sign-in comes back to.")
    ] = None,
    trust_hints: Annotated[
        bool, typer.Option("--trust-hints", help="Run its read-only tools without asking.")
    ] = False,
    project: ProjectOption = False,
    replace: Annotated[bool, typer.Option("--replace", help="Over one of this name.")] = False,
    not_secret: Annotated[
        bool, typer.Option("--not-secret", help="Store what only looks like a secret.")
    ] = False,
) -> None:
    """Add a server to your mcp.json. It starts nothing.

    Example: `ergo mcp add files -- npx -y PACKAGE .`

    Example: `ergo mcp add tracker https://mcp.example.com/mcp`
    """
    new = NewServer(**locals())
    done, warnings = mcp_actions.add(Host(), new, Host)
    say(done)
    for warning in warnings:
        note(f"warning: {warning}")


@mcp_command.command("remove")
def remove_command(name: Name, project: ProjectOption = False) -> None:
    """Remove a server, and its stored sign-in.

    Example: `ergo mcp remove files`
    """
    entry = remove_server(Host(), name, project=project)
    say(f"Removed {entry.name} from {entry.path}.")


@mcp_command.command("list")
def list_command(
    connect: Annotated[
        bool, typer.Option("--connect", help="Start each one, to see whether it works.")
    ] = False,
    project: Annotated[bool, typer.Option("--project", help="Only the project's.")] = False,
    trust: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the servers, as they are written. Exit 1 if any can't be used.

    Example: `ergo mcp list --connect`
    """
    host = Host(trust=trust)
    setup = host.mcp
    names = [
        s.entry.name for s in setup.servers if s.config and (s.entry.of_project or not project)
    ]

    async def statuses() -> list["ServerStatus"]:
        async with _runtime(host) as runtime:
            return await runtime.mcp.connect(*names)

    with working("Starting the servers"):
        rows = server_rows(setup, host.env, asyncio.run(statuses()) if connect and names else ())
    rows = [row for row in rows if row["scope"] == "project" or not project]
    faults = [*setup.broken, *setup.unread]
    for problem in (*host.notices, *faults):
        note(f"warning: {problem}")
    if as_json:
        say_json(json_value(rows))
    elif rows:
        say("\n".join(server_lines(rows)))
    elif not faults:
        note("There are no MCP servers. `ergo mcp add` adds one.")
    if any(row["state"] == "untrusted" for row in rows):
        note("The project's servers start once you have read them and run `ergo trust`.")
    if faults or any(row["state"] in ("invalid", "failed") for row in rows):
        raise typer.Exit(1)


@mcp_command.command("tools")
def tools_command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="By default, all servers.", autocompletion=values.mcp_servers
        ),
    ] = None,
    trust: TrustOption = False,
    as_json: JsonOption = False,
) -> None:
    """Start servers, and list their tools under the names that profiles and rules use.

    Example: `ergo mcp tools files`
    """
    host = Host(trust=trust)
    wanted = list(dict.fromkeys(host.mcp.usable(name)[0] for name in names or host.mcp.configs))
    for warning in [] if names else host.warnings:
        note(f"warning: {warning}")

    async def listed() -> list["list[ToolInfo] | BaseException"]:
        async with _runtime(host) as runtime:
            return await asyncio.gather(*map(runtime.mcp.tools, wanted), return_exceptions=True)

    with working("Starting the servers"):
        results = asyncio.run(listed())
    tools = [tool for result in results if isinstance(result, list) for tool in result]
    width = max((len(tool.name) for tool in tools), default=0)
    if as_json:
        say_json(tools)
    elif tools:
        say("\n".join(f"{t.name:{width}}  {t.tier:12}  {one_line(t.description)}" for t in tools))
    failures = [result for result in results if isinstance(result, BaseException)]
    for failure in failures:
        if not isinstance(failure, ErgoError):
            raise failure
        note(f"error: {failure}")
    if failures:
        raise typer.Exit(1)
    if not tools:
        note("There are no MCP tools." + ("" if wanted else " `ergo mcp add` adds a server."))


@mcp_command.command("login")
def login_command(
    name: Name,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address to open.")
    ] = False,
    trust: TrustOption = False,
) -> None:
    """Sign in to a server with OAuth, in your browser.

    Example: `ergo mcp login tracker`
    """
    say(asyncio.run(mcp_actions.sign_in(Host(trust=trust), name, note, browser=not no_browser)))


@mcp_command.command("logout")
def logout_command(name: Name, trust: TrustOption = False) -> None:
    """Revoke a server's tokens, and delete them.

    Example: `ergo mcp logout tracker`
    """
    say(asyncio.run(sign_out(Host(trust=trust).mcp, name)))


mcp_command.command("serve")(serve_command)


def _runtime(host: Host) -> "Runtime":
    """With no model, and none of the project's Python."""
    from ergo_runtime.runtime import Runtime

    return Runtime(mcp_servers=host.mcp.configs, cwd=host.project.folder, env=host.env)

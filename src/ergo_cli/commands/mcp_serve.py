import asyncio
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from ergo_agent.stdio import Channel, take_stdio
from ergo_runtime.errors import InputError

from ..output import note
from . import options, values

if TYPE_CHECKING:
    from ergo_agent.host import Host
    from ergo_agent.mcp_server.offers import Offer
    from ergo_runtime.runtime import Runtime

DEFAULT_PORT = 8765

AgentsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--agent",
        "-agent",
        "-a",
        metavar="NAME",
        help="Offer this agent. Repeatable.",
        autocompletion=values.agents,
    ),
]


@dataclass(frozen=True)
class _Address:
    host: str
    port: int
    names: list[str]
    token: str


def _with_several_agents(command: Callable[..., None]) -> Callable[..., None]:
    """The run options' `agent` becomes a list."""
    parameters = dict(inspect.signature(command).parameters)
    parameters["agent"] = parameters["agent"].replace(annotation=AgentsOption)
    command.__annotations__["agent"] = AgentsOption
    vars(command)["__signature__"] = inspect.Signature(list(parameters.values()))
    return command


def _http(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Over HTTP", **settings)


@_with_several_agents
@options.with_run_options
def serve_command(
    flags: options.RunOptions,
    http: Annotated[bool, _http("--http", help="Serve Streamable HTTP, not stdio.")] = False,
    host: Annotated[str | None, _http(metavar="ADDRESS", help="By default, 127.0.0.1.")] = None,
    port: Annotated[
        int | None,
        _http(
            "--port",
            metavar="PORT",
            min=0,
            max=65535,
            help=f"By default, {DEFAULT_PORT}. 0 is any free one.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, _http(metavar="NAME", help="A further name that clients reach it by.")
    ] = None,
) -> None:
    """Offer agents as MCP tools, and templates as MCP prompts.

    Example: `ergo mcp serve -a reviewer -a scout -m anthropic/MODEL`
    """
    from .. import secrets

    if not http and (host or port is not None or allow_host):
        raise InputError("--host, --port and --allow-host are for HTTP.", "Add --http.")
    token = secrets.take("ERGO_TOKEN")
    if http:
        secrets.check_token(token)
    address = _Address(host or "", DEFAULT_PORT if port is None else port, allow_host or [], token)
    # Before any of the project's Python runs: what it reads or prints must not be the protocol.
    asyncio.run(_serve(flags, address if http else None, take_stdio()))


async def _serve(flags: options.RunOptions, address: _Address | None, channel: Channel) -> None:
    from ergo_agent.ending import Ending

    from ..following import stop_on_signals
    from ..launching import trust_flag

    ending = Ending()
    stop_on_signals(ending.begin)
    host, runtime, offers = await _launch(flags, over_http=address is not None)

    from ergo_agent.mcp_server.prompts import Prompts
    from ergo_agent.mcp_server.sealing import sealing_for
    from ergo_agent.mcp_server.server import build_server

    prompts = Prompts([host.root] if host.root else host.roots)
    command_flags = trust_flag(host, runtime, given=flags.trust)
    server = build_server(runtime, offers, prompts, command_flags, sealing_for(host.home))
    names = ", ".join(offer.tool.name for offer in offers)
    async with runtime:
        if address is None:
            from ergo_agent.mcp_server.over_stdio import serve_stdio

            note(f"Serving {names} on stdio, in {host.project.folder}")
            return await serve_stdio(server, channel, ending)
        from ergo_agent.listening import Listener
        from ergo_agent.mcp_server.over_http import PATH, serve_http

        listener = Listener(address.host, address.port, address.names)
        token = address.token or os.urandom(24).hex()
        if not address.token:
            note(f"Token, shown only now (set ERGO_TOKEN to choose one): {token}")
        for warning in listener.warnings(address.token):
            note(f"warning: {warning}")
        note(f"Serving {names} at {listener.url}{PATH}")
        return await serve_http(server, listener, token, ending)


async def _launch(
    flags: options.RunOptions, *, over_http: bool
) -> tuple["Host", "Runtime", list["Offer"]]:
    from ergo_agent.host import Host
    from ergo_agent.settings import policy_of
    from ergo_runtime.resources.team import find_profile

    from ..launching import launch, launch_graph

    names, settings = cast("list[str] | None", flags.agent), flags.settings
    host = Host(flags.cwd, flags.root, trust=flags.trust)
    graph, place = None, (flags.root, flags.cwd)
    if not names and host.root and (entry := host.root.layout.entry_graph):
        launched = await launch_graph(settings, entry, *place, trust=flags.trust, session=None)
        host, runtime, graph = launched
        agents = {agent.name: agent for _, agent in graph.find_agents(host.roots)}
    else:
        found = (find_profile(name, host.roots)[1] for name in names or [host.entry_agent()])
        agents = {agent.name: agent for agent in found}
        # A model has to be chosen unless every agent names its own.
        needy = min(agents.values(), key=lambda a: bool(a.external or a.route(None))).name
        host, runtime, _ = await launch(settings, needy, *place, trust=flags.trust, session=None)

    from ergo_agent.mcp_server.offers import offer  # the SDK, only now that the input is good

    folders = (str(host.project.folder), host.root and str(host.root.real_path))
    identity = (*folders, over_http, policy_of([settings]))
    make = partial(offer, host, policy_of(host.layers(settings)), identity=identity)
    if graph:
        offers = [
            make(graph, name=graph.name, description=graph.description, agents=agents.values())
        ]
    else:
        offers = [
            make(name, name=name, description=agent.description, agents=[agent])
            for name, agent in agents.items()
        ]
    return host, runtime, offers

import asyncio
import os
import socket
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.home import Home

from ..output import note
from . import options


@options.with_run_options
def serve_command(
    flags: options.RunOptions,
    host: Annotated[str, typer.Option(metavar="ADDRESS")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8642,
    data: Annotated[Path | None, typer.Option(metavar="FOLDER")] = None,
    database: Annotated[str, typer.Option(metavar="URL")] = "",
) -> None:
    """Serve agents over HTTP.

    Example: `ergo serve -m anthropic/MODEL`
    """
    from ergo_service.config import Config
    from ergo_service.serving import serve

    token = os.environ.pop("ERGO_TOKEN")
    config = Config(
        env=dict(os.environ),
        data=data or Home(os.environ).state / "service",
        database=database,
        settings=flags.settings,
        agent=flags.agent,
        root=flags.root,
        cwd=flags.cwd,
        trust=flags.trust,
        token=token,
    )
    listener = socket.create_server((host, port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    note(f"Serving at http://{host}:{listener.getsockname()[1]}")
    asyncio.run(serve(config, listener))

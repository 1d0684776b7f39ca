import os
import re
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ergo_agent.home import Home
from ergo_runtime.errors import InputError

from . import options

if TYPE_CHECKING:
    from ergo_service.config import Config

DEFAULT_PORT = 8642
_SHORTEST_TOKEN = 16
_EXTRA = ("alembic", "fastapi", "httptools", "prometheus_client", "sqlalchemy", "uvicorn")


def _option(panel: str, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


def _temporal(name: str, metavar: str | None, text: str) -> Any:
    variable = "ERGO_" + name.removeprefix("--").replace("-", "_").upper()
    return _option("Many machines", metavar, text, name, envvar=variable)


HostOption = Annotated[str, _option("Listening", "ADDRESS", "Where to listen.")]
PortOption = Annotated[
    int | None, _option("Listening", "N", "The port. 0 is any free one.", min=0, max=65535)
]


@dataclass(frozen=True)
class ServiceOptions(options.RunOptions):
    """What `serve` and `worker` both take. A field that `Config` also has is passed on to it."""

    host: HostOption = "127.0.0.1"
    allow_host: Annotated[
        list[str] | None, _option("Listening", "NAME", "A further name that clients reach it by.")
    ] = None

    data: Annotated[
        Path | None,
        _option(
            "Storage", "FOLDER", "For checkpoints, and by default the database and workspaces."
        ),
    ] = None
    database: Annotated[
        str, _option("Storage", "URL", "MySQL, PostgreSQL or SQLite. Or set ERGO_DATABASE_URL.")
    ] = ""
    workspace_root: Annotated[
        Path | None, _option("Storage", "FOLDER", "Each caller works in a folder below this.")
    ] = None
    share_workspace: Annotated[
        bool, _option("Storage", None, "Every caller works in --cwd.", "--share-workspace")
    ] = False
    keep_days: Annotated[
        float | None,
        _option("Storage", "DAYS", "Delete sessions that have been idle for this long."),
    ] = None

    allow_model: Annotated[
        list[str] | None,
        _option("Limits", "PATTERN", "A model that requests may choose, as in 'openai/*'."),
    ] = None
    concurrency: Annotated[
        int, _option("Limits", "N", "Runs that this process advances at once.", min=1)
    ] = 200
    max_queue: Annotated[
        int, _option("Limits", "N", "Queued and running runs, past which a new one is 429.", min=1)
    ] = 10_000
    rate_limit: Annotated[
        int, _option("Limits", "N", "Requests a second for each caller. 0 is no limit.", min=0)
    ] = 1000
    drain_seconds: Annotated[
        float, _option("Limits", "N", "How long a step may go on after SIGTERM.", min=0, max=86400)
    ] = 20

    webhook: Annotated[
        list[str] | None,
        _option("Webhooks", "NAME=URL", "Report runs there. Or set ERGO_WEBHOOKS."),
    ] = None
    webhook_attempts: Annotated[
        int, _option("Webhooks", "N", "Failures that make a message a dead letter.", min=1)
    ] = 40

    temporal: Annotated[str, _temporal("--temporal", "HOST:PORT", "Queue runs there.")] = ""
    temporal_namespace: Annotated[
        str, _temporal("--temporal-namespace", "NAME", "Temporal's namespace.")
    ] = "default"
    temporal_task_queue: Annotated[
        str, _temporal("--temporal-task-queue", "NAME", "The start of the task queue's name.")
    ] = "ergo"
    temporal_tls: Annotated[bool, _temporal("--temporal-tls", None, "Connect with TLS.")] = False
    temporal_ca: Annotated[
        Path | None, _temporal("--temporal-ca", "FILE", "The authority to trust.")
    ] = None
    temporal_cert: Annotated[
        Path | None, _temporal("--temporal-cert", "FILE", "A client certificate.")
    ] = None
    temporal_key: Annotated[
        Path | None, _temporal("--temporal-key", "FILE", "That certificate's key.")
    ] = None


@options.with_run_options
def serve_command(
    flags: ServiceOptions,
    port: PortOption = DEFAULT_PORT,
    opens: Annotated[bool, typer.Option("--open", help="Open the console, signed in.")] = False,
) -> None:
    """Serve agents over HTTP, with a console for the browser.

    Example: `ergo serve --open`
    """
    config = _config(flags)
    from ..serving import run_service

    run_service(config, flags.host, port, serves=True, opens=opens)


@options.with_run_options
def worker_command(flags: ServiceOptions, port: PortOption = None) -> None:
    """Advance the runs of `ergo serve --temporal`. With --port, serve health and metrics.

    Example: `ergo worker --temporal 127.0.0.1:7233`
    """
    config = _config(flags)
    if not config.temporal:
        fix = "Add --temporal HOST:PORT. On one machine, `ergo serve` needs no worker."
        raise InputError("A worker takes its runs from Temporal.", fix)
    from ..serving import run_service

    run_service(config, flags.host, port, serves=False)


def default_data() -> Path:
    return Home(os.environ).state / "service"


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        fix = (
            "In a clone, run `pipx install --force '.[service]'`;"
            " or install 'ergo-agent[service] @ git+URL'."
        )
        raise InputError("This needs the `service` extra.", fix)


def _config(flags: ServiceOptions) -> "Config":
    require_extra()
    if flags.keep_days is not None and not flags.keep_days > 0:
        raise InputError("--keep-days must be above 0.", "Leave it out to keep everything.")
    from ergo_service.config import SECRET_VARIABLE, Config
    from ergo_service.webhooks.endpoints import read_webhooks

    from .. import secrets

    taken = {name: secrets.take(name) for name in list(os.environ) if SECRET_VARIABLE.match(name)}
    secrets.check_token(token := taken.get("ERGO_TOKEN", ""))
    if token and (len(token) < _SHORTEST_TOKEN or len(set(token)) < _SHORTEST_TOKEN // 2):
        fix = f"Use {_SHORTEST_TOKEN} or more random characters, as from `openssl rand -hex 24`."
        raise InputError("ERGO_TOKEN could be guessed.", fix)
    names = {field.name for field in fields(Config)}
    given: dict[str, Any] = {name: value for name, value in vars(flags).items() if name in names}
    given |= {
        "env": dict(os.environ),
        "secrets": taken,
        "webhooks": read_webhooks(flags.webhook or (), taken, os.environ),
        "token": token,
        "database": flags.database or taken.get("ERGO_DATABASE_URL", ""),
        "temporal_api_key": taken.get("ERGO_TEMPORAL_API_KEY", ""),
        "data": flags.data or default_data(),
        "cwd": flags.cwd or Path(),
        "settings": flags.settings,
        "allow_hosts": (*(flags.allow_host or ()), *re.findall(r".+\.[A-Za-z]+$", flags.host)),
        "allow_models": tuple(flags.allow_model or ()),
    }
    # The process moves to the working folder.
    given |= {name: value.absolute() for name, value in given.items() if isinstance(value, Path)}
    return Config(**given)

"""All the settings at once, as the files have them now."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ergo_agent.host import Host
from ergo_agent.mcp_setup.signing import is_signed_in
from ergo_agent.settings import Settings, from_environment
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError
from ergo_runtime.providers.table import APIS
from ergo_runtime.written_keys import masked

from ..service import Service
from . import agents, mcp_servers, models, providers
from .sections import revision_of
from .shown import DefaultModel, Fixed, Listing, Overview

T = TypeVar("T")


async def current_host(service: Service) -> Host:
    """`service.hosting.host` has the files as they were."""
    config = service.config
    return await in_thread(
        lambda: Host(config.cwd, config.root, trust=config.trust, env=config.env)
    )


async def overview(service: Service, local: bool) -> Overview:
    host = await current_host(service)
    found = await in_thread(lambda: _read(service, host, local))
    for shown, server in zip(found.mcp_servers.items, host.mcp.servers, strict=False):
        shown.signed_in = bool(server.config and await is_signed_in(shown.name, server.config))
    return found


def _read(service: Service, host: Host, local: bool) -> Overview:
    def listing(file: Path, items: Callable[[Host, bool], Iterable[T]]) -> Listing[T]:
        try:
            return Listing(str(file), None, list(items(host, local)))
        except InputError as fault:
            return Listing(str(file), str(fault), [])

    fixed, saved = list(_fixed(service, host)), ""
    locked = next((f"It is set by {one.source}." for one in fixed if one.name == "model"), None)
    try:
        saved = models.saved_default(host)
    except InputError as fault:
        locked = str(fault)
    return Overview(
        local=local,
        own_workers=bool(service.config.temporal),
        load_error=service.load_error,
        protocols=list(APIS),
        default_model=DefaultModel(service.hosting.model, saved, revision_of(saved), locked),
        providers=listing(host.home.models, providers.listed),
        mcp_servers=listing(host.home.mcp, mcp_servers.listed),
        agents=listing(host.home.settings, agents.listed),
        fixed=fixed,
    )


def _fixed(service: Service, host: Host) -> Iterator[Fixed]:
    layers = [("the command line", service.config.settings)]
    layers += [("the environment", layer) for layer in from_environment(host.env)]
    with suppress(InputError):  # loading says what is wrong with a file
        layers += [(str(path), s) for path, s in host.stored.items() if path != host.home.settings]
    unset = msgspec.to_builtins(Settings())
    for source, layer in layers:
        for name, value in msgspec.to_builtins(layer).items():
            if name != "externalAgents" and value not in (unset[name], []):
                text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
                yield Fixed(name, masked([text])[0] if "://" in text else text, source)

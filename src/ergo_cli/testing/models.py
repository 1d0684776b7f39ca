"""The real models of `--live` and `--record`, chosen as `ergo run` would choose them."""

import os
from collections.abc import Sequence
from pathlib import Path

from ergo_agent.host import Host
from ergo_agent.settings import Settings, options_of
from ergo_runtime.providers.table import provider_of
from ergo_runtime.resources.team import find_profile
from ergo_runtime.testing import Live

from ..output import note
from .project import extensions_in


def live_models(
    folder: Path, root: Path | None, names: Sequence[str], base_url: str | None
) -> list[Live]:
    """An address is for the first model's provider, so that no other's key is sent there."""
    models = []
    for name in dict.fromkeys(names) or [""]:
        first = not names or provider_of(name) == provider_of(names[0])
        env = {k: v for k, v in os.environ.items() if first or k != "ERGO_BASE_URL"}
        host = Host(folder, root, trust=True, env=env)
        layers = host.layers(Settings(model=name or None, base_url=base_url if first else None))
        model, address = host.model(layers)
        if host.chosen:
            note(host.chosen)
        model = model or find_profile(host.entry_agent(), host.roots)[1].route(None) or ""
        live = Live(
            model,
            address,
            host.models,
            env,
            extensions_in(host.project.settings, host.home.settings),
        )
        idle = options_of(layers).idle_timeout
        live.catalog.model(live.name, base_url=address, idle_timeout=idle, main=True)  # may raise
        models.append(live)
    return models

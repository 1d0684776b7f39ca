"""From PROVIDER/ID to a model."""

import os
from collections.abc import Callable, Collection, Mapping
from copy import copy
from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import InputError, did_you_mean
from ..text import printable
from . import prices
from .config import ModelConfig
from .keys import OWN_KEY, Key, Keys
from .model import Model, Window
from .table import PROVIDERS, provider_of

if TYPE_CHECKING:
    from .local import LocalModel
    from .pool import Pool
    from .route import Route

_HOW_TO_CHOOSE = """\
Choose one with -m PROVIDER/ID or ERGO_MODEL (in Python, model=), and a server other than the \
vendor's with --base-url or ERGO_BASE_URL (base_url=). `ergo models` lists them. For example:
""" + "\n".join(
    [
        f"  -m anthropic/{PROVIDERS['anthropic'].default_model}    with ANTHROPIC_API_KEY set",
        f"  -m openai/{PROVIDERS['openai'].default_model}    with OPENAI_API_KEY set",
        "  -m openai-chat/qwen3 --base-url http://localhost:11434/v1",
    ]
)


class Catalog:
    """The models of one runtime, on one pool of connections.

    `key_for` is the model that `api_key` was given with, if any.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        api_key: str | None = None,
        config: ModelConfig | None = None,
        key_for: str = "",
    ) -> None:
        self.env, self.config, self._key_for = env, config or ModelConfig(), key_for
        self._keys = Keys(env, api_key, self.config)
        self.secrets = self._keys.secrets
        """Every key that this catalog knows, for keeping them out of logs. The list may grow."""
        self.providers = list(dict.fromkeys([*PROVIDERS, *map(provider_of, self.config.providers)]))
        self._models: dict[tuple[str, str | None, float, bool], Model] = {}
        self.supplied: Mapping[str, Callable[[str], Model]] = {}
        """The providers of extensions."""
        self._local: dict[str, LocalModel] = {}
        self._pool: Pool | None = None
        self.learned: dict[tuple[str, str | None], int] = {}
        """The windows that servers have named, by model and address."""
        self._windows: dict[tuple[str, str | None, bool], Window | None] = {}
        self._region: str | None = None
        self._regions: dict[str, Catalog] = {}

    def in_region(self, region: str | None) -> "Catalog":
        """One that gives only models that are served there."""
        if region is None:
            return self
        if region not in self._regions:
            there = self._regions[region] = copy(self)
            there._region, there._regions, there._pool = region, {}, None
            there._models, there._local, there._windows = {}, {}, {}
        return self._regions[region]

    def model(self, name: str, *, base_url: str | None, idle_timeout: float, main: bool) -> Model:
        """Raises InputError, before any request, for a model that can't be used.

        `main` says that this is the run's own provider, the only one that gets `api_key`.
        """
        choice = (name, base_url, idle_timeout, main)
        if choice not in self._models:
            if make := self.supplied.get(provider_of(name)):
                if self._region is not None:
                    raise InputError(f"Ergo can't keep {name} in the region '{self._region}'.")
                self._models[choice] = make(split_model(name, self.providers)[1])
            elif self._region is None and self.starts_server(name):
                # The prompt stays here, whatever the base URL.
                self._models[choice] = self._local_model(
                    split_model(name, self.providers)[1], idle_timeout
                )
            else:
                route = self.route(name, base_url, self._own_key(name, base_url) if main else None)
                self._models[choice] = self._connect(route, idle_timeout)
        return self._models[choice]

    def route(self, name: str, base_url: str | None = None, key: Key | None = None) -> "Route":
        from .route import Route

        def made(env: Mapping[str, str]) -> Route:
            return Route(
                *split_model(name, self.providers), env, self.config, self._keys, base_url, key
            )

        if self._region is None:
            return made(self.env)
        from .regions import route_in

        return route_in(self._region, name, made, self.env)

    def window(
        self, name: str, base_url: str | None, given: int | None = None, *, listed: bool = True
    ) -> Window | None:
        """The `given` one or else the model's, but no more than its server has said.

        Only with `listed` is the list of well-known models consulted, which is slow to load.
        """
        served = self.learned.get((name, base_url))
        if self._local and (local := self._local.get(name.removeprefix("local/"))):
            served = served or local.context_window
        for choice, model in () if served else self._models.items():
            if choice[:2] == (name, base_url):
                served = served or getattr(model, "served_window", None)
        key = (name, base_url, listed)
        if not given and key not in self._windows:
            self._windows[key] = self._look_up_window(*key)
        known = Window(given, sure=True) if given else self._windows[key]
        if served and not (known and known.sure and known.tokens < served):
            return Window(served, sure=True)
        return known

    def learn_window(self, name: str, base_url: str | None, tokens: int) -> None:
        self.learned[name, base_url] = tokens

    def _look_up_window(self, name: str, base_url: str | None, listed: bool) -> Window | None:
        provider, model_id = split_model(name, self.providers)
        if provider in self.supplied:
            made = (model for choice, model in self._models.items() if choice[0] == name)
            tokens = getattr(
                next(made, None) or self.supplied[provider](model_id), "context_window", 0
            )
            return Window(tokens, sure=True) if tokens else None
        entry = self.config.entry(provider)
        if entry and (stated := entry.model(model_id).context_window) and stated > 0:
            return Window(stated, sure=True)
        if not listed or self.starts_server(name):
            return None
        seller = self.route(name, base_url).priced_as
        tokens = prices.listed_window(seller, model_id) if seller else None
        return Window(tokens, sure=False) if tokens else None

    def starts_server(self, name: str) -> bool:
        """Whether Ergo serves the model itself. A user may have their own provider `local`."""
        provider, model_id = split_model(name, self.providers)
        entry = self.config.entry(provider)
        return provider == "local" and not (entry and entry.model(model_id).base_url)

    def pinned(self, name: str) -> str:
        """The name as it holds from any folder, for a session that goes on elsewhere."""
        if not (name.lower().endswith(".gguf") and self.starts_server(name)):
            return name
        return f"local/{os.path.abspath(os.path.expanduser(split_model(name, self.providers)[1]))}"

    async def aclose(self) -> None:
        """Close this event loop's connections and servers. A later request opens new ones."""
        try:
            for model in self._local.values():
                await model.aclose()
            for catalog in self._regions.values():
                await catalog.aclose()
        finally:
            if self._pool:
                await self._pool.aclose()

    def _own_key(self, name: str, base_url: str | None) -> Key | None:
        """The variable names no provider, and would follow the user to any that they tried."""
        if self._keys.given and provider_of(self._key_for or name) == provider_of(name):
            return self._keys.given
        return self._keys.first_set(OWN_KEY) if base_url else None

    def _connect(self, route: "Route", idle_timeout: float) -> Model:
        endpoint = route.endpoint(idle_timeout)
        from .pool import Pool  # after the checks: aiohttp is slow to import

        self._pool = self._pool or Pool()
        wire = import_module(f".{route.api.wire}", __package__).Wire
        model: Model = wire(route.name, route.account.model, endpoint, self._pool)
        if route.priced_as:
            prices.load_list_soon()
        return model

    def _local_model(self, model_id: str, idle_timeout: float) -> Model:
        from .local import LocalModel

        def connect(base_url: str, key: str) -> Model:
            route = self.route(
                f"local/{model_id}", base_url, Key("llama-server", key) if key else None
            )
            return self._connect(route, idle_timeout)

        if model_id not in self._local:
            self._local[model_id] = LocalModel(model_id, self.env, self.config.cache, connect)
        return self._local[model_id]


def split_model(name: str, providers: Collection[str] = PROVIDERS) -> tuple[str, str]:
    """The provider and the model's ID, or an `InputError` that says what to write."""
    if not name.strip():
        raise InputError("No model is chosen.", _HOW_TO_CHOOSE)
    provider, model_id = provider_of(name), name.partition("/")[2].strip()
    if not (provider and model_id and name.strip().isprintable()):
        raise InputError(f"The model '{printable(name)}' is not PROVIDER/ID.", _HOW_TO_CHOOSE)
    if provider not in providers:
        raise InputError(
            f"There is no provider '{provider}'.",
            f"{did_you_mean(provider, providers)}`ergo models` lists the providers. "
            "For any OpenAI-compatible server, use openai-chat/ID with --base-url.",
        )
    return provider, model_id

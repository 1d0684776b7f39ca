"""Trying a model, and choosing the default one."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from ergo_agent.host import Host
from ergo_agent.model_probe import say_ok, served_models
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError, ProviderError
from ergo_runtime.providers.catalog import Catalog, split_model
from ergo_runtime.providers.model import Model
from ergo_runtime.providers.table import provider_of
from ergo_runtime.text import excerpt
from ergo_runtime.written_keys import secrets_among

from . import providers
from .secrets import Line, require_local, scrubbed
from .sections import Form, Section, read_settings_file, revision_of, stale
from .shown import Named, Trial

Attempt = Callable[[Model], Awaitable[Trial]]
_IDLE_SECONDS, _MOST_SECONDS = 60, 300


class ModelForm(Form):
    model: Line
    """PROVIDER/ID. Empty text leaves the choice to Ergo."""


def _section(host: Host) -> Section:
    return Section("setting", host.home.settings, read_settings_file, ())


def saved_default(host: Host) -> str:
    return str(_section(host).find("ergo")[1].get("model") or "")


def save_default(host: Host, form: ModelForm, local: bool) -> None:
    model, section = form.model.strip(), _section(host)
    catalog = Catalog(host.env, config=host.models)
    if model and catalog.starts_server(model):
        require_local(local, "A model that Ergo serves itself")

    def revise(ours: dict[str, Any]) -> dict[str, Any]:
        old = ours.get("model") or ""
        if form.revision != revision_of(old):
            raise stale(form.revision, f"The model in {section.path}")
        if ours.get("baseUrl") and old and provider_of(old) != provider_of(model):
            cause = f"It has a baseUrl for {old}, which the new model would be sent to."
            raise InputError(cause, "Take that out first.", path=section.path)
        return ours | {"model": model} if model else {k: ours[k] for k in ours if k != "model"}

    entries = section.entries()
    section.change("ergo", revision_of(entries["ergo"]) if "ergo" in entries else None, revise)


class _Unwatched:
    def text(self, text: str) -> None:
        pass

    thinking = notice = text


async def answer(model: Model) -> Trial:
    start = time.monotonic()
    said = excerpt(" ".join((await say_ok(model, _Unwatched())).text.split()), 200)
    return Trial(True, f"It answered in {time.monotonic() - start:.1f} s: {said}")


async def listing(model: Model) -> Trial:
    ids = await served_models(model)
    message = f"Models on the server: {len(ids)}." if ids else "The server lists no models."
    return Trial(bool(ids), message, [Named(each, "") for each in ids])


async def trial(
    host: Host,
    model: str,
    base_url: str | None,
    draft: providers.ProviderForm | None,
    local: bool,
    attempt: Attempt,
) -> Trial:
    """Of the provider as it is stored, or as it would be with the `draft` saved."""

    def drafted() -> tuple[Catalog, list[str]]:
        name, entry = providers.section(host).find(model.partition("/")[0])
        if draft:
            entry = providers.revised(host, name, draft, local, entry)
        catalog = providers.catalog_with(host, name, entry) if entry else Catalog(host.env)
        split_model(model, catalog.providers)
        if catalog.starts_server(model):
            require_local(local, "A model that Ergo serves itself")
        secrets = secrets_among([str(entry.get("baseUrl"))])
        return catalog, [*secrets, *entry.get("headers", {}).values()]

    catalog, secrets = await in_thread(drafted)
    try:
        async with aclosing(catalog), asyncio.timeout(_MOST_SECONDS):
            connected = await in_thread(  # a key's command may run
                lambda: catalog.model(
                    model, base_url=base_url, idle_timeout=_IDLE_SECONDS, main=True
                )
            )
            found = await attempt(connected)
    except (InputError, ProviderError) as error:
        found = Trial(False, str(providers.in_form_words(error)))
    except TimeoutError:
        found = Trial(False, f"It had not finished after {_MOST_SECONDS} s.")
    found.message = scrubbed(found.message, [*secrets, *catalog.secrets])
    return found

"""The providers in models.json."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import msgspec
from pydantic import Field

from ergo_agent.choosing import offer
from ergo_agent.host import Host
from ergo_runtime.errors import InputError
from ergo_runtime.providers.catalog import Catalog
from ergo_runtime.providers.config import ModelConfig, ProviderEntry
from ergo_runtime.providers.keys import sendable
from ergo_runtime.providers.table import PROVIDERS, Provider, provider_of
from ergo_runtime.written_keys import masked

from ..api.bodies import Body
from ..errors import Conflict
from .secrets import (
    Line,
    Value,
    Variable,
    Words,
    as_object,
    refuse_to_move,
    require_local,
    unmasked,
    with_values,
)
from .sections import Form, Section, put, read_checked, revision_of
from .shown import ProviderInfo

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_SIGNED_BY_A_CLOUD = ("google-vertex", "bedrock-converse-stream")
_CUSTOM = Provider(api="")


class Command(Body):
    """A shell command that prints the value."""

    command: Line


class ProviderForm(Form):
    base_url: Line | None = None
    api: Line | None = None
    api_key: Value | Command | None = None
    """Text stays text, whatever it starts with. Empty text removes the key."""
    headers: Annotated[dict[Line, Value | Command | None], Field(max_length=1000)] | None = None
    """Null keeps a header's value, and a name that is left out is removed."""
    models: Words | None = None
    """Their IDs. One that is already listed keeps what the file says of it."""


def section(host: Host) -> Section:
    read = partial(read_checked, ModelConfig.read)
    return Section("provider", host.home.models, read, ("providers",), provider_of)


def listed(host: Host, local: bool) -> Iterator[ProviderInfo]:
    """With the built-in ones that aren't set up, which have no source."""
    entries, catalog = section(host).entries(), Catalog(host.env, config=host.models)
    written = {provider_of(name): entry for name, entry in entries.items()}
    for name in catalog.providers:
        known, entry = PROVIDERS.get(name, _CUSTOM), as_object(written.get(name))
        variable, address = _set(host, known.key_variables), _set(host, known.url_variables)
        source = str(host.home.models) if name in written else variable or address or ""
        if name == "local" and not source:
            continue
        key = str(entry.get("apiKey") or "")
        reads = "$" in re.sub(r"\$[$!]", "", key)
        yield ProviderInfo(
            name=name,
            source=source,
            revision=revision_of(written[name]) if name in written else None,
            locked="It starts a model server." if name == "local" and not local else None,
            fault=offer(catalog, name).fix if source else None,
            built_in=name in PROVIDERS,
            self_hosted=known.self_hosted,
            base_url=masked([str(entry.get("baseUrl") or "")])[0],
            usual_base_url=f"${address}" if address else known.base_url,
            api=str(entry.get("api") or known.api),
            key=("command" if key[0] == "!" else "variable" if reads else "text") if key else None,
            key_variable=variable,
            headers=list(as_object(entry.get("headers"))),
            models=[str(model["id"]) for model in _models(entry) if _is_chat(model)],
            suggested_model=known.default_model,
        )


def save(host: Host, name: str, form: ProviderForm, local: bool) -> None:
    section(host).change(name, form.revision, partial(revised, host, name, form, local), _keyed)


def remove(host: Host, name: str, revision: str, local: bool) -> None:
    _check_kind(name, local)
    section(host).change(name, revision, lambda _: None)


def revised(
    host: Host, name: str, form: ProviderForm, local: bool, old: dict[str, Any]
) -> dict[str, Any]:
    if not (old or _NAME.fullmatch(name)):
        fix = "Use up to 64 letters, digits, '.', '_' and '-'."
        raise InputError(f"'{name}' can't be a provider's name.", fix)
    _check_kind(name, local)
    known, new = PROVIDERS.get(provider_of(name), _CUSTOM), dict(old)
    write = partial(_as_written, local=local)
    headers, kept = with_values(old.get("headers"), form.headers, write)
    url = form.base_url and unmasked([form.base_url.strip()], [str(old.get("baseUrl"))])[0]
    if url and known.self_hosted and url != old.get("baseUrl"):
        url = re.sub(r"^(\w+://[^/?]+)/?$", r"\1/v1", url if "://" in url else f"http://{url}")
    put(
        new, {"baseUrl": url, "api": "" if form.api == known.api and "api" not in old else form.api}
    )
    put(new, {"apiKey": form.api_key and write(form.api_key), "headers": headers})
    if form.models is not None:
        had = {model["id"]: model for model in _models(old) if _is_chat(model)}
        ids = dict.fromkeys(filter(None, map(str.strip, form.models)))
        others = [model for model in _models(old) if not _is_chat(model)]
        put(new, {"models": [*(had.get(each, {"id": each}) for each in ids), *others]})
    # With no base URL, a cloud's protocol decides the address.
    if (new.get("baseUrl") or new.get("api")) != (old.get("baseUrl") or old.get("api")):
        refuse_to_move(["the key"] * (form.api_key is None and "apiKey" in old) + kept)
        _keep_model_headers_at_home(host, new)
    if any(new.get(key) != old.get(key) for key in ("baseUrl", "api", "apiKey")):
        _keep_own_key_at_home(host, known, new)
    catalog = catalog_with(host, name, new)
    if not catalog.starts_server(model := f"{name}/{next(iter(form.models or ()), '') or 'ID'}"):
        try:
            catalog.route(model)
        except InputError as error:
            raise in_form_words(error) from None
    return new


def catalog_with(host: Host, name: str, written: dict[str, Any]) -> Catalog:
    try:
        entry = msgspec.convert(written, ProviderEntry, strict=False)
    except msgspec.ValidationError as error:
        cause = f"The provider '{name}' can't be read: {error}."
        raise InputError(cause, "Correct that field.", path=host.home.models) from None
    config = ModelConfig({name: entry}, host.home.model_cache, host.home.models)
    return Catalog(host.env, config=config)


def in_form_words(error: Exception) -> InputError:
    """The core's advice is for a terminal, and for a file that may not be saved yet."""
    cause, fix = getattr(error, "cause", str(error)), getattr(error, "fix", "")
    if cause.startswith("There is no key") or fix.startswith("No key was sent"):
        fix = "Give it an API key."
    elif cause.startswith("There is no address"):
        fix = "Give it a base URL."
    fix = re.sub(r"^Check the key in the apiKey.*", "Check the API key.", fix)
    fix = fix.replace("put the key in ERGO_API_KEY", "give it as the API key")
    return InputError(cause.replace("baseUrl", "base URL"), fix)


def _check_kind(name: str, local: bool) -> None:
    if provider_of(name) == "local":
        require_local(local, "A provider that starts a model server")


def _keep_own_key_at_home(host: Host, known: Provider, new: dict[str, Any]) -> None:
    """With no key of its own, an entry's address would get the provider's variable or sign-in."""
    if new.get("baseUrl") and not new.get("apiKey"):
        signs = new.get("api", known.api) in _SIGNED_BY_A_CLOUD
        if held := _set(host, known.key_variables) or (signs and "cloud sign-in"):
            cause = f"The server's {held} isn't sent to a new address."
            raise Conflict(cause, "Type a key for that address.", code="secret-not-moved")


def _keep_model_headers_at_home(host: Host, new: dict[str, Any]) -> None:
    parts = map(as_object, [*_models(new), *as_object(new.get("modelOverrides")).values()])
    if any(part.get("headers") and not part.get("baseUrl") for part in parts):
        cause = "Its models have headers of their own, which aren't sent to a new address."
        raise Conflict(cause, f"Change it in {host.home.models}.", code="secret-not-moved")


def _as_written(value: Value | Command, local: bool) -> str:
    if isinstance(value, str):
        return re.sub(r"^!|\$", r"$\g<0>", sendable(value.strip(), "A key or header"))
    require_local(local, "A key or header that comes from a variable or a command")
    return f"${{{value.variable}}}" if isinstance(value, Variable) else f"!{value.command}"


def _set(host: Host, variables: tuple[str, ...]) -> str | None:
    return next((name for name in variables if host.env.get(name, "").strip()), None)


def _models(entry: dict[str, Any]) -> list[Any]:
    return models if isinstance(models := entry.get("models"), list) else []


def _is_chat(model: Any) -> bool:
    fields = as_object(model)
    return isinstance(fields.get("id"), str) and fields.get("type", "chat") == "chat"


def _keyed(entry: dict[str, Any]) -> bool:
    return "apiKey" in entry or "headers" in entry

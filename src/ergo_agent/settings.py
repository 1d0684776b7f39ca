"""Settings: the `ergo` key of settings.json, environment variables and flags, as layers."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ergo_runtime.budget import Budget
from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.options import Options
from ergo_runtime.permissions.policy import ACTIONS, Policy
from ergo_runtime.permissions.rules import split_rules
from ergo_runtime.resources.header import read_text

from .json_files import once_each

_SWITCHES = dict.fromkeys(("1", "true", "on", "yes"), True) | dict.fromkeys(
    ("0", "false", "off", "no"), False
)
_LIMITS = ("deny", "permissionMode", "confineAll", "maxCost", "maxTokens", "maxTurns", "maxSeconds")


class Settings(msgspec.Struct, rename="camel", kw_only=True):
    """One layer. None leaves a value to the layers below; lists add up."""

    model: str | None = None
    base_url: str | None = None
    fallbacks: str | Sequence[str] | None = None
    model_hints: dict[str, str] = {}
    permission_mode: str | None = None
    allow: str | Sequence[str] = ()
    deny: str | Sequence[str] = ()
    pass_env: str | Sequence[str] = ()
    extensions: str | Sequence[str] = ()
    external_agents: dict[str, Any] = {}
    parallel_tools: bool | None = None
    retry: bool | None = None
    retries: int | None = None
    idle_timeout: float | None = None
    confine_all: bool | None = None
    compaction: bool | None = None
    context_window: int | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None
    max_agent_turns: int | None = None
    max_depth: int | None = None
    max_children: int | None = None
    max_requests: int | None = None


def read_settings(path: Path) -> Settings:
    if not path.is_file():
        return Settings()
    known = Settings.__struct_encode_fields__
    try:
        text = read_text(path).strip() or "{}"
        document = json.loads(text, object_pairs_hook=partial(once_each, path))
        _refuse_strays(document)
        ours = document.get("ergo", {})
        if unknown := ours.keys() - set(known):  # a misspelt `deny` must not pass for none
            key = min(unknown)
            fix = f"{did_you_mean(key, known)}The settings are: {', '.join(known)}."
            raise InputError(f"'{key}' is not an Ergo setting.", fix)
        settings = msgspec.convert(ours, Settings, strict=False)
        policy_of([settings])
        options_of([settings])
        budget_of([settings])
    except InputError as error:
        raise InputError(error.cause, error.fix, path=path, line=error.line) from None
    except (ValueError, AttributeError, RecursionError, msgspec.ValidationError) as error:
        fix = 'It must be a JSON object, with Ergo\'s settings in an object under "ergo".'
        raise InputError(f"The settings can't be read: {error}.", fix, path=path) from None
    return settings


def _refuse_strays(document: Mapping[str, Any]) -> None:
    """The other keys are Pi's, but a limit among them would hold nobody back."""
    for key in document.keys() - {"ergo"}:
        if key in _LIMITS or key.strip().lower() == "ergo":
            raise InputError(f"'{key}' would do nothing here.", 'Settings go under "ergo".')


def from_environment(env: Mapping[str, str]) -> list[Settings]:
    """Two layers, since the address stands in for its flag, whichever model is chosen."""

    def switch(name: str) -> bool | None:
        value = env.get(name, "").strip().lower()
        if value and value not in _SWITCHES:
            raise InputError(f"{name} is '{env[name]}'.", "Set it to 1 or 0.")
        return _SWITCHES.get(value)

    switches = Settings(
        base_url=env.get("ERGO_BASE_URL") or None,
        fallbacks=env.get("ERGO_FALLBACKS") or None,
        parallel_tools=switch("ERGO_PARALLEL_TOOLS"),
        retry=switch("ERGO_RETRY"),
    )
    return [switches, Settings(model=env.get("ERGO_MODEL") or None)]


def _first(layers: Sequence[Settings], name: str) -> Any:
    return next((value for layer in layers if (value := getattr(layer, name)) is not None), None)


def _all(layers: Sequence[Settings], name: str) -> tuple[str, ...]:
    lists = [
        [value] if isinstance(value := getattr(layer, name), str) else value for layer in layers
    ]
    items = (item for values in lists for value in values for item in split_rules(value))
    return tuple(dict.fromkeys(items))


def model_of(layers: Sequence[Settings]) -> tuple[str | None, str | None]:
    """The model and its address. An address given beside another provider's model isn't used."""
    from ergo_runtime.providers.table import provider_of  # most commands need no model

    model = _first(layers, "model")

    def provider(name: str | None) -> str:
        return provider_of(name or model or "")

    return model, _first([s for s in layers if provider(s.model) == provider(model)], "base_url")


def fallbacks_of(layers: Sequence[Settings]) -> tuple[str, ...]:
    """An order of preference, so the first layer's list stands alone."""
    names = _all([layer for layer in layers if layer.fallbacks is not None][:1], "fallbacks")
    return () if names == ("none",) else names


def extensions_of(layer: Settings) -> tuple[str, ...]:
    return _all([layer], "extensions")


def policy_of(layers: Sequence[Settings]) -> Policy:
    written = _first(layers, "permission_mode") or "default"
    mode: Any = next((m for m in ACTIONS if m.lower() == written.lower().replace("-", "")), written)
    # Like a deny rule, confinement can be added by any layer and lifted by none.
    confine_all = any(layer.confine_all for layer in layers)
    return Policy(mode, _all(layers, "allow"), _all(layers, "deny"), confine_all=confine_all)


def budget_of(layers: Sequence[Settings]) -> Budget:
    return Budget(**{name: _first(layers, f"max_{name}") for name in Budget.__struct_fields__})


def options_of(layers: Sequence[Settings]) -> Options:
    names = set(Options.__struct_fields__) & set(Settings.__struct_fields__)
    values = {name: value for name in names if (value := _first(layers, name)) is not None}
    values["pass_env"] = _all(layers, "pass_env")
    if _first(layers, "retry") is False:
        values["retries"] = 0
    # Whoever grants a run more turns doesn't expect the default ceiling to stop it sooner.
    if (turns := _first(layers, "max_turns") or 0) > Options().max_agent_turns:
        values.setdefault("max_agent_turns", turns)
    return Options(**values)

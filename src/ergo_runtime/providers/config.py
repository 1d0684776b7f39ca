"""The models that a runtime may use beyond its catalog, in the shape of Pi's models.json."""

import json
import os
import re
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import field

from ..errors import InputError
from ..messages import FrozenRecord
from ..resources.header import read_text
from ..text import printable
from .table import provider_of

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_SHAPE = 'Write it like {"providers": {"NAME": {"baseUrl": "...", "api": "openai-completions"}}}.'


class Cost(FrozenRecord, frozen=True):
    """US dollars for a million tokens."""

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    tiers: tuple["Cost", ...] = ()
    input_tokens_above: float = 0
    """Where a tier begins."""


class _Served(FrozenRecord, frozen=True):
    """What a provider's entry says for all its models, and a model's for itself."""

    api: str | None = None
    base_url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    compat: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # it may hold keys


class ModelEntry(_Served, frozen=True):
    id: str = ""
    type: str = "chat"
    input: tuple[str, ...] | None = None
    reasoning: bool | None = None
    context_window: int | None = None
    max_tokens: int | None = None
    cost: Cost | None = None


class ProviderEntry(_Served, frozen=True):
    api_key: str | None = None
    auth_header: bool = False
    models: tuple[ModelEntry, ...] = ()
    model_overrides: dict[str, ModelEntry] = field(default_factory=dict)

    @property
    def model_ids(self) -> list[str]:
        return [model.id for model in self.models if model.type == "chat" and model.id]

    def model(self, model_id: str) -> ModelEntry:
        """All that is said of a model, which need not be listed."""
        listed = [model for model in self.models if (model.type, model.id) == ("chat", model_id)]
        layers = [
            ModelEntry(self.api, self.base_url, self.headers, self.compat),
            *listed[-1:],
            self.model_overrides.get(model_id, ModelEntry()),
        ]
        merged: dict[str, Any] = {}
        for layer in layers:
            for name, value in msgspec.to_builtins(layer).items():
                merged[name] = merged.get(name, {}) | value if isinstance(value, dict) else value
        return msgspec.convert(merged, ModelEntry)


class ModelConfig(FrozenRecord, frozen=True):
    """Further providers and models, and changes to the built-in ones."""

    providers: dict[str, ProviderEntry] = field(default_factory=dict)
    cache: Path | None = None
    """Where downloaded models are kept."""
    path: Path | None = None
    """The file that it was read from."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a provider's entry can't be used. The other providers still can."""

    @classmethod
    def read(cls, path: str | os.PathLike[str], *, cache: Path | None = None) -> Self:
        """Read a models.json. It can name commands to run, so it must be one that you trust."""
        path = Path(path).absolute()
        providers, faults = {}, {}
        for name, written in _written_providers(path).items():
            try:
                providers[name] = msgspec.convert(written, ProviderEntry, strict=False)
            except (msgspec.ValidationError, RecursionError, UnicodeError) as error:
                faults[name] = str(error)
                key = written.get("apiKey") if isinstance(written, dict) else None
                providers[name] = ProviderEntry(api_key=key if isinstance(key, str) else None)
        return cls(providers, cache, path, faults)

    def entry(self, provider: str) -> ProviderEntry | None:
        name, *others = [name for name in self.providers if provider_of(name) == provider] or [""]
        if others:
            cause = f"'{printable(name)}' and '{printable(others[0])}' name the same provider."
            raise InputError(cause, "Rename one of them.", path=self.path)
        if name in self.faults:
            cause = f"The provider '{printable(name)}' can't be read: {self.faults[name]}."
            raise InputError(cause, "Correct that field.", path=self.path)
        return self.providers.get(name)


def plain_json(text: str) -> str:
    """Pi allows // comments and trailing commas."""
    return _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))


def _written_providers(path: Path) -> dict[str, Any]:
    """No error quotes the text, which holds keys."""
    text = plain_json(read_text(path))
    try:
        document = json.loads(text if text.strip() else "{}")
    except json.JSONDecodeError as error:
        cause = f"It is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
        raise InputError(
            cause, "Correct it, or move it away.", path=path, line=error.lineno
        ) from None
    except (ValueError, RecursionError):
        raise InputError("It is too deep, or holds too long a number.", _SHAPE, path=path) from None
    fields = {key for key in document if key != "$schema"} if isinstance(document, dict) else None
    providers = None if fields is None else document.get("providers", None if fields else {})
    if not isinstance(providers, dict):
        raise InputError('It has no object called "providers".', _SHAPE, path=path)
    return providers

"""The named entries of one of the user's files, and changing one of them."""

import hmac
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from ergo_agent.json_files import locked, once_each
from ergo_agent.settings import read_settings
from ergo_runtime.errors import InputError
from ergo_runtime.providers.config import plain_json
from ergo_runtime.resources.header import read_text

from ..api.bodies import Body
from ..errors import Conflict, NotFound
from .secrets import as_object

# Keyed, or a revision would let a short password be guessed.
_REVISION_KEY = os.urandom(32)
_KEY_NAME = os.urandom(4).hex()


class Form(Body):
    """What is left out stays as it is stored."""

    revision: str | None = Field(default=None, max_length=64)
    """Of the entry as it was read. A new entry has none."""


def revision_of(written: object) -> str:
    digest = hmac.new(_REVISION_KEY, json.dumps(written).encode(), "sha256").hexdigest()
    return f"{_KEY_NAME}-{digest[:24]}"


def stale(revision: str | None, what: str) -> Conflict:
    fix = "Read it again, then redo your change."
    key_name, dash, _ = (revision or "").partition("-")
    if dash and key_name != _KEY_NAME:
        cause = f"{what} may have changed: the server has restarted since you read it."
        return Conflict(cause, fix, code="restarted")
    return Conflict(f"{what} has changed since you read it.", fix, code="changed-meanwhile")


def read_checked(check: Callable[[Path], object], path: Path) -> dict[str, Any]:
    """`check` is the file's own reader, which explains its faults."""
    if not os.path.lexists(path):
        return {}
    check(path)
    text = plain_json(read_text(path)).strip() or "{}"
    return as_object(json.loads(text, object_pairs_hook=partial(once_each, path)))


read_settings_file = partial(read_checked, read_settings)


def put(entry: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """None leaves a key as it is, and an empty value removes it."""
    for key, value in changes.items():
        if value:
            entry[key] = value
        elif value is not None:
            entry.pop(key, None)


@dataclass(frozen=True)
class Section:
    kind: str
    path: Path
    read: Callable[[Path], dict[str, Any]]
    keys: tuple[str, ...]
    """The way to it from the top of the file."""
    canonical: Callable[[str], str] = str.lower

    def entries(self) -> dict[str, Any]:
        return self._within(self.read(self.path))

    def find(self, name: str) -> tuple[str, dict[str, Any]]:
        """With its name as it is written. One that isn't there is empty."""
        key = self._key(entries := self.entries(), name)
        return key, as_object(entries.get(key))

    def change(
        self,
        name: str,
        revision: str | None,
        revise: Callable[[dict[str, Any]], dict[str, Any] | None],
        holds_secret: Callable[[dict[str, Any]], object] = lambda _: False,
    ) -> None:
        """`revise` gives the new entry, or None to remove it."""
        try:
            with locked(self.path, self.read) as file:
                entries = self._within(file.document)
                key = self._key(entries, name)
                self._check(entries, key, revision)
                if (new := revise(as_object(entries.get(key)))) is not None:
                    entries[key] = new
                elif key in entries:
                    del entries[key]
                else:
                    raise NotFound(self.kind, name)
                file.save(secret=bool(new and holds_secret(new)))
        except OSError as error:
            cause = f"It can't be written: {error.strerror}."
            raise InputError(cause, "Check its folder's permissions.", path=self.path) from None

    def _within(self, document: dict[str, Any]) -> dict[str, Any]:
        for key in self.keys:
            document = document.setdefault(key, {})
        return document

    def _key(self, entries: Mapping[str, Any], name: str) -> str:
        alike = (key for key in entries if self.canonical(key) == self.canonical(name))
        return name if name in entries else next(alike, name)

    def _check(self, entries: Mapping[str, Any], key: str, revision: str | None) -> None:
        if key in entries and not revision:
            cause = f"There is already an entry '{key}' in {self.path}."
            raise Conflict(cause, "Edit that one, or choose another name.", code="exists")
        if revision and revision != (key in entries and revision_of(entries[key])):
            raise stale(revision, f"'{key}' in {self.path}")

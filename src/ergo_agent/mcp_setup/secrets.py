"""The `${VARIABLES}` in an entry, and the keys that are written out in it."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from ergo_runtime.tools.environment import VARIABLE
from ergo_runtime.written_keys import flagged, is_key, keys_in, spelt_out

from .files import Entry

_SHORTEST_KNOWN = 8


def variables_of(entry: Entry) -> list[str]:
    return sorted({found[1] for _, text in _texts(entry) for found in VARIABLE.finditer(text)})


def written_secrets(entry: Entry, env: Mapping[str, str]) -> dict[str, str]:
    """What looks like a key in the entry's own text, each with the place where it is."""
    known = {
        value: f"the value of {name}"
        for name, value in env.items()
        if is_key(name, value) and len(value) >= _SHORTEST_KNOWN
    }
    found: dict[str, str] = {}
    for label, written in _texts(entry):
        for value in keys_in(label, written):
            found.setdefault(value, label)
        text = spelt_out(written)
        found |= {value: f"{label} ({what})" for value, what in known.items() if value in text}
    return found


def target_of(entry: Entry, hiding: Mapping[str, str] | None = None) -> str:
    """Its address or command line, with no variable expanded."""
    words = [str(entry.address)] if entry.address else entry.words
    for secret in sorted(hiding or (), key=len, reverse=True):
        words = [word.replace(secret, "HIDDEN") for word in words]
    return words[0] if entry.address else shlex.join(words)


def _texts(entry: Entry) -> Iterator[tuple[str, str]]:
    """Each with the name, or the flag, that it is given under."""
    yield from ((flag or "its command", word) for flag, word in flagged(entry.words))
    keys: dict[str, Any] = {"its URL": entry.address}
    keys |= {key: entry.keys.get(key) for key in ("cwd", "bearerToken")}
    yield from ((key, value) for key, value in keys.items() if isinstance(value, str))
    for part in ("env", "headers", "oauth", "ergo"):
        values = entry.keys.get(part)
        for key, value in values.items() if isinstance(values, dict) else ():
            texts = value if isinstance(value, list) else [value]
            yield from ((key, text) for text in texts if isinstance(text, str))
    for key in ("bearerTokenEnv", "bearer_token_env_var"):
        if isinstance(name := entry.keys.get(key), str):
            yield key, f"${{{name}}}"

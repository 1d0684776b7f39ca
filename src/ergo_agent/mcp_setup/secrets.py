"""`${VARIABLES}` in an entry, and telling a key from other text."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from ergo_runtime.tools.environment import VARIABLE

from .files import Entry

_SHORTEST_KNOWN = 8
_KEY_NAME = re.compile(
    r"(?:key|token|secret|passw(?:or)?d|credentials?|auth(?:orization)?|cookie|bearer|(?<![a-z])"
    r"(?:pat|pass|sig))$",
    re.IGNORECASE,
)
_KEY_IN_TEXT = re.compile(
    r"""://[^/\s:@]*:(?P<password>[^/\s@]+)@
      | \b(?i:bearer|basic)\ (?P<credential>[\w.~+/=-]{8,})
      | (?<![\w-])(?P<issued>(?:sk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|ntn|hf)[-_][\w-]{16,}
        | eyJ[\w-]{10,}\.[\w.-]+ | AKIA[A-Z0-9]{16} | AIza[\w-]{30,})
      | (?<![\w-])(?P<random>(?=\w*\d)(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z0-9]{32,})""",
    re.VERBOSE,
)
_NAMED = re.compile(r"""(?<![\w-])([\w-]++)["']?(?:=|: ?)["']?(?!(?i:bearer|basic) )""")
_VALUE = re.compile(r"""[^\s&"']{1,4096}""")
_PLAIN = re.compile(r"(?i:true|false|none|bearer|basic)|\d{1,5}|[~.]{0,2}/.*")


def is_key(name: str, value: str) -> bool:
    return bool(_KEY_NAME.search(name)) and not _PLAIN.fullmatch(value)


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
        # A default is written out, but a variable's value is not.
        text = VARIABLE.sub(lambda variable: variable[2] or "\0", written)
        values = [match[match.lastindex or 0] for match in _KEY_IN_TEXT.finditer(text)]
        starts = (name.end() for name in _NAMED.finditer(text) if _KEY_NAME.search(name[1]))
        values += [named[0] for start in starts if (named := _VALUE.match(text, start))]
        values += [text] if _KEY_NAME.search(label) else []
        for value in values:
            if value.strip() and "\0" not in value and not _PLAIN.fullmatch(value):
                found.setdefault(value, label)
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
    words = entry.words
    for before, word in zip(["", *words], words, strict=False):
        is_value = re.fullmatch(r"--?[\w-]+", before) and not word.startswith("-")
        yield before if is_value else "its command", word
    keys: dict[str, Any] = {"its URL": entry.address}
    keys |= {key: entry.keys.get(key) for key in ("cwd", "bearerToken")}
    yield from ((key, value) for key, value in keys.items() if isinstance(value, str))
    for part in ("env", "headers", "oauth"):
        if isinstance(values := entry.keys.get(part), dict):
            yield from ((key, value) for key, value in values.items() if isinstance(value, str))
    for key in ("bearerTokenEnv", "bearer_token_env_var"):
        if isinstance(name := entry.keys.get(key), str):
            yield key, f"${{{name}}}"

"""Secrets go into a form, and never come out."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from ergo_agent.mcp_setup.files import BARE
from ergo_runtime.errors import InputError
from ergo_runtime.written_keys import HIDDEN, URL, masked

from ..api.bodies import Body
from ..errors import Conflict, Forbidden

Line = Annotated[str, Field(max_length=16_384)]
Words = Annotated[list[Line], Field(max_length=1000)]

_NEVER_SET = "ERGO_LITERAL"
_SHORTEST_SCRUBBED = 4


class Variable(Body):
    """One of the server's environment variables."""

    variable: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,199}$")


Value = Line | Variable
Values = Annotated[dict[Line, Value | None], Field(max_length=1000)]
"""By name. Null keeps the stored value, and a name that is left out is removed."""


def require_local(local: bool, what: str) -> None:
    if not local:
        cause = f"{what} can be changed only on the server's own machine."
        fix = "Edit the file there, or use a server that is bound to loopback, with no proxy."
        raise Forbidden(cause, fix, code="local-only")


def as_written(value: Value, local: bool) -> str:
    """For a file that fills in `${NAME}`. It has no escapes, so a default stands in for one."""
    if isinstance(value, Variable):
        require_local(local, "A value that reads a variable")
        return f"${{{value.variable}}}"
    live = r"^!|\$" if BARE.match(value) or "${" in value else "^!"
    return re.sub(live, lambda found: f"${{{_NEVER_SET}:-{found[0]}}}", value)


def with_values(
    stored: Any, given: Mapping[str, Any] | None, write: Callable[[Any], str]
) -> tuple[dict[str, Any], list[str]]:
    """Also gives the names of those that were kept."""
    stored = as_object(stored)
    if given is None:
        return stored, list(stored)
    kept = [name for name, value in given.items() if value is None]
    if lacking := [name for name in kept if name not in stored]:
        raise InputError(f"{lacking[0]} has no value.", "Give it one, or remove it.")
    return {name: stored[name] if v is None else write(v) for name, v in given.items()}, kept


def refuse_to_move(kept: Sequence[str], what: str = "address") -> None:
    if kept:
        cause = f"A stored secret isn't sent to a new {what}."
        raise Conflict(cause, f"Type again, or remove: {', '.join(kept)}.", code="secret-not-moved")


def check_program(old: Mapping[str, Any], new: Mapping[str, Any], kept: Sequence[str]) -> None:
    """Its secrets stay with the program, and the servers, that they were given for."""

    def destinations(entry: Mapping[str, Any]) -> set[str]:
        texts = map(str, [entry.get("args"), *as_object(entry.get("env")).values()])
        hosts = (found[1] + found[3] for text in texts for found in URL.finditer(text))
        return {str(entry.get("command")), *hosts}

    if destinations(new) - destinations(old):
        refuse_to_move(kept, "program or address")


def unmasked(typed: Sequence[str], stored: Sequence[str]) -> list[str]:
    """A word that comes back as it was shown, where it would be hidden again, is the stored one."""
    shown = masked(stored)
    if list(typed) == shown:
        return list(stored)
    by_flag = dict(zip(zip(["", *shown], shown, strict=False), stored, strict=True))
    alone = {word: real for word, real in zip(shown, stored, strict=True) if word != HIDDEN}
    words = [
        by_flag.get((before, word), alone.get(word, word)) if HIDDEN in word else word
        for before, word in zip(["", *typed], typed, strict=False)
    ]
    for word, real, again in zip(typed, words, masked(words), strict=True):
        if HIDDEN in word and (HIDDEN in real or again != word):
            refuse_to_move([f"the {HIDDEN} part"], "place")
    return words


def scrubbed(text: str, secrets: Iterable[object]) -> str:
    """A program or server may repeat in its errors whatever it was given."""
    values = {part for each in secrets if each for part in (str(each), str(each).split(" ")[-1])}
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, HIDDEN) if len(value) >= _SHORTEST_SCRUBBED else text
    return text


def as_object(written: Any) -> dict[str, Any]:
    return dict(written) if isinstance(written, dict) else {}


def as_words(written: Any) -> list[str]:
    return [str(word) for word in written] if isinstance(written, list) else []

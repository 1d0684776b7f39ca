"""What any JSON body must be, whichever route it is for."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import Any

import msgspec

from ergo_runtime.errors import InputError
from ergo_runtime.text import excerpt, printable

MAX_DEPTH, MAX_VALUES = 64, 100_000
_PROSE = {"prompt", "text", "messages", "answer", "reason", "metadata"}
"""These are stored as JSON. Any other string may end up as a name, a path or a column."""


def is_json(content_type: str) -> bool:
    """Older releases of FastAPI also parse a body that names no type."""
    kind = content_type.partition(";")[0].strip().lower() or "application/json"
    return kind == "application/json" or (kind.startswith("application/") and kind[-5:] == "+json")


def checked(body: bytes) -> bytes:
    """Without the byte order mark that some Windows tools write."""
    body = body.removeprefix(BOM_UTF8)
    if len(body) > MAX_VALUES and _is_crowded(body):
        raise _bad(f"The body has more than {MAX_VALUES:,} values.")
    try:
        value = msgspec.json.decode(body)
    except RecursionError:
        raise _too_deep() from None
    except UnicodeDecodeError:
        raise _bad("The body is not UTF-8.") from None
    except msgspec.DecodeError as error:
        detail = excerpt(str(error).removeprefix("JSON is malformed: "), 200)
        raise _bad(f"The body is not valid JSON in UTF-8: {detail}.") from None
    _walk(value, ())
    return body


def field_name(place: Iterable[str | int]) -> str:
    steps = (f"[{step}]" if type(step) is int else f".{excerpt(str(step), 40)}" for step in place)
    return printable(excerpt("".join(steps).removeprefix("."), 200))


def _is_crowded(body: bytes) -> bool:
    """Known before decoding, which would take some fifty bytes of memory for each value."""
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if plain.count(b'"') > 4 * MAX_VALUES:
        return True
    outside = b"".join(plain.split(b'"')[::2])
    return max(outside.count(b","), outside.count(b"[") + outside.count(b"{")) > MAX_VALUES


def _walk(value: Any, place: tuple[str | int, ...]) -> None:
    if isinstance(value, str):
        if "\0" in value and not (place and place[0] in _PROSE):
            raise _bad(f"`{field_name(place) or 'body'}` has a NUL character.")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise _bad(f"`{field_name(place) or 'body'}` is a number of more than 64 bits.")
    elif isinstance(value, dict | list):
        if len(place) >= MAX_DEPTH:
            raise _too_deep()
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _walk(key, place)
            _walk(inner, (*place, key))


def _too_deep() -> InputError:
    return _bad(f"The body is nested more than {MAX_DEPTH} deep.")


def _bad(cause: str) -> InputError:
    return InputError(cause, code="bad-json")

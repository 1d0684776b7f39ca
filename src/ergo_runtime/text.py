"""Making text from models, tools and files safe to store and to show."""

import json
import re
from typing import Any

import msgspec

REDACTED = "[redacted key]"
_ESCAPES = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
_DIRECTION = r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no UTF-8 encoder accepts."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def printable(text: str, *, keep_direction: bool = False) -> str:
    """Spell out what could act on a terminal. Prose may keep the marks that set its direction."""
    controls = f"[{_ESCAPES}]" if keep_direction else f"[{_ESCAPES}{_DIRECTION}]"
    text = well_formed(text).replace("\r\n", "\n")
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], text)


def excerpt(text: str, limit: int) -> str:
    return (
        text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"
    )


def json_text(value: object) -> str:
    try:
        return msgspec.json.encode(value, enc_hook=_plain).decode()
    except UnicodeEncodeError:  # a file name that isn't UTF-8
        plain = msgspec.to_builtins(value, enc_hook=_plain)
        return well_formed(json.dumps(plain, ensure_ascii=False))


def json_value(value: object) -> Any:
    """A copy made of dicts, lists and scalars, as it would be read back from a log."""
    return msgspec.json.decode(json_text(value))


def _plain(value: Any) -> object:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

"""The shape of a typed answer: its JSON Schema, and the way from a model's text to a value."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from .concurrency import in_thread
from .errors import InputError
from .json_types import Schema, custom_value, decodable, rewritten, schema_of
from .text import excerpt, well_formed

_FENCED = r"(?ms)^[ \t]*```[\w-]*[ \t]*\r?\n(.*?)\r?\n[ \t]*```"
_UNPRINTABLE = "[\x7f-\x9f\u2028\u2029]"
_KEY = "result"
_SHARED = ("$defs", "definitions")
_NOTHING = "Give null if there is nothing worth acting on."


class Misfit(ValueError):
    """An answer doesn't have the shape. The message is written for the model."""


class Shape:
    """From a JSON Schema. `shape_of` makes one from a type."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._wrapped = schema.get("type") != "object"  # which is all that providers take
        self.for_model = _wrapped(schema) if self._wrapped else schema

    def value(self, text: str) -> Any:
        """From the JSON that `read` gave."""
        from .schema_limits import misfit

        value = msgspec.json.decode(text)
        if fault := misfit(value, self.schema):
            raise Misfit(fault)
        return value

    async def take(self, answer: str) -> str:
        """`read`, for the event loop."""
        return await in_thread(lambda: self.read(answer))

    def read(self, answer: str) -> str:
        """The answer as bare JSON that fits, and that is safe to print. Raises `Misfit`."""
        answer = well_formed(answer).strip().removeprefix("\ufeff")
        try:
            try:
                found = msgspec.json.decode(answer)
            except msgspec.DecodeError:
                if answer.count("```") > 200 or len(fenced := re.findall(_FENCED, answer)) != 1:
                    raise
                found = msgspec.json.decode(fenced[0])
            if self._wrapped and type(found) is dict and found.keys() == {_KEY}:
                found = found[_KEY]
            text = msgspec.json.encode(found).decode()
        except (msgspec.DecodeError, RecursionError) as error:
            raise Misfit(f"it is not JSON ({error})") from None
        self.value(text)
        return re.sub(_UNPRINTABLE, lambda found: f"\\u{ord(found[0]):04x}", text)


class _Typed(Shape):
    def __init__(self, kind: Any) -> None:
        from .providers.schemas import closed

        try:
            readable = decodable(kind)
            self._decode = msgspec.json.Decoder(readable, dec_hook=custom_value).decode
            super().__init__(schema_of(readable, recursive=True))
        except Exception as error:  # Pydantic has errors of its own
            fix = "Use JSON types, dataclasses, TypedDicts, msgspec structs or Pydantic models."
            cause = f"A model can't give {kind!r}: {str(error).rstrip('.')}."
            raise InputError(cause, fix) from None
        self.for_model = closed(self.for_model)  # so that a strict mode can take it

    async def take(self, answer: str) -> str:
        return self.read(answer)  # a type's validators are the host's code, and stay on its loop

    def value(self, text: str) -> Any:
        try:
            return self._decode(text)
        except Exception as error:  # a validator may raise anything, as `assert` does
            raise Misfit(excerpt(str(error) or type(error).__name__, 2000)) from None


def _wrapped(schema: Schema) -> Schema:
    def moved(node: Schema) -> Schema:
        ref = node.get("$ref")
        if not isinstance(ref, str) or not re.match(r"#(?:$|/(?!\$defs/|definitions/))", ref):
            return node
        return {**node, "$ref": f"#/properties/{_KEY}{ref[1:]}"}

    inner = {k: v for k, v in rewritten(schema, moved).items() if k not in ("$schema", "$id")}
    shared = {key: inner.pop(key) for key in _SHARED if key in inner}
    if {"type": "null"} in inner.get("anyOf", ()):
        inner.setdefault("description", _NOTHING)
    outer = {"type": "object", "properties": {_KEY: inner}, "required": [_KEY]}
    return {**outer, "additionalProperties": False, **shared}


_typed = lru_cache(maxsize=512)(_Typed)


def shape_of(output: Any) -> Shape | None:
    """For a type or a JSON Schema. None for plain text."""
    if output is None or output is str:
        return None
    if isinstance(output, dict):
        from .schema_limits import checked

        return Shape(checked(output))
    try:
        return _typed(output)
    except TypeError:  # it can't be hashed
        return _Typed(output)

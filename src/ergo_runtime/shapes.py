"""The shape of a typed answer: its JSON Schema, and the way from a model's text to a value."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from .errors import InputError
from .schema_check import misfit
from .tools.signature import custom_schema, custom_value, flat_schema

_FENCED = re.compile(r"```[\w-]*[ \t]*\r?\n(.*?)\r?\n[ \t]*```", re.DOTALL)
_KEY = "result"


class Misfit(ValueError):
    """An answer doesn't have the shape. The message is written for the model."""


class Shape:
    """From a JSON Schema. `shape_of` makes one from a type."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self.schema = self.for_model = schema
        if schema.get("type") != "object":  # which is all that providers take at the top
            shared: dict[str, Any] = {
                key: schema[key] for key in ("$defs", "definitions") if key in schema
            }
            inner = {k: v for k, v in schema.items() if k not in (*shared, "$schema", "$id")}
            self.for_model = {
                "type": "object",
                "properties": {_KEY: inner},
                "required": [_KEY],
                "additionalProperties": False,
                **shared,
            }

    def value(self, text: str) -> Any:
        """From the JSON that `read` gave."""
        value = msgspec.json.decode(text)
        if fault := misfit(value, self.schema):
            raise Misfit(fault)
        return value

    def read(self, answer: str) -> str:
        """The answer as bare JSON that fits. Raises `Misfit`."""
        answer = answer.strip()
        try:
            try:
                found = msgspec.json.decode(answer)
            except msgspec.DecodeError:
                if len(fenced := _FENCED.findall(answer)) != 1:
                    raise
                found = msgspec.json.decode(fenced[0])
        except (msgspec.DecodeError, RecursionError) as error:
            raise Misfit(f"it is not JSON ({error})") from None
        if self.for_model is not self.schema and type(found) is dict and found.keys() == {_KEY}:
            found = found[_KEY]
        text = msgspec.json.encode(found).decode()
        self.value(text)
        return text


class _Typed(Shape):
    def __init__(self, kind: Any) -> None:
        try:
            self._decode = msgspec.json.Decoder(kind, dec_hook=custom_value).decode
            super().__init__(flat_schema(msgspec.json.schema(kind, schema_hook=custom_schema)))
        except (TypeError, NameError, ValueError) as error:
            fix = "Use JSON types, dataclasses, TypedDicts, msgspec structs or Pydantic models."
            raise InputError(f"A model can't give {kind!r}: {error}.", fix) from None

    def value(self, text: str) -> Any:
        try:
            return self._decode(text)
        except msgspec.ValidationError as error:
            raise Misfit(str(error)) from None


_typed = lru_cache(maxsize=512)(_Typed)


def shape_of(output: Any) -> Shape | None:
    """For a type or a JSON Schema. None for plain text."""
    if output is None or output is str:
        return None
    if isinstance(output, dict):
        from .schema_check import check_schema

        return Shape(check_schema(output))
    return _typed(output)

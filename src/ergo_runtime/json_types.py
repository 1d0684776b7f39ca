"""Python types as JSON: msgspec's, and Pydantic's without importing it."""

from collections.abc import Callable
from functools import reduce
from operator import or_
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

Schema = dict[str, Any]

_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("const", "enum", "default", "examples")


def decodable(kind: Any) -> Any:
    """The type, with stand-ins for the parts that msgspec would refuse, or not validate."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        if any(
            type(note).__module__.startswith(("pydantic", "annotated_types")) for note in parts[1:]
        ):
            return _by_pydantic(kind)
        return Annotated[(decodable(parts[0]), *parts[1:])]
    if origin in (Union, UnionType):
        members = tuple(map(decodable, parts))
        union = reduce(or_, members)
        try:
            msgspec.json.Decoder(union)
        except TypeError:
            return _one_of(members)
        return union
    if origin and origin is not Literal:
        inner = tuple(map(decodable, parts))
        return kind if inner == parts else origin[inner]
    is_their_dataclass = hasattr(kind, "__pydantic_validator__") and not hasattr(kind, "model_dump")
    return _by_pydantic(kind) if is_their_dataclass else kind


def custom_value(kind: Any, value: Any) -> object:
    # As JSON, in which a strict model too takes a string for a date.
    return kind(value) if issubclass(kind, PurePath) else kind.model_validate_json(_encode(value))


def schema_of(kind: Any, *, recursive: bool) -> Schema:
    """With each `$ref` written out, since many servers don't follow them.

    A type that contains itself keeps its `$ref` if `recursive`, and is otherwise any object there.
    """
    theirs: Schema = {}

    def custom(kind: Any) -> Schema:
        if issubclass(kind, PurePath):
            return {"type": "string"}
        if not hasattr(kind, "model_json_schema"):
            raise TypeError(f"JSON has no form for {kind.__name__}")
        schema = kind.model_json_schema()
        own = schema.pop("$defs", {})
        suffix = f"_{len(theirs)}" if own.keys() & theirs.keys() else ""

        def renamed(node: Schema) -> Schema:
            return {**node, "$ref": node["$ref"] + suffix} if "$ref" in node else node

        theirs.update({name + suffix: rewritten(part, renamed) for name, part in own.items()})
        schema = rewritten(schema, renamed)
        return {"allOf": [schema]} if "$ref" in schema else schema

    schema = msgspec.json.schema(kind, schema_hook=custom, ref_template="#/ours/{name}")
    return _written_out(schema, {"ours": schema.pop("$defs", {}), "$defs": theirs}, recursive)


def rewritten(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """A copy with `change` made to each subschema, the innermost first."""
    if isinstance(schema, list):
        return [rewritten(part, change) for part in schema]
    if not isinstance(schema, dict):
        return schema
    new = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            new[key] = {name: rewritten(part, change) for name, part in value.items()}
        elif key not in _DATA:
            new[key] = rewritten(value, change)
    return change(new)


def _written_out(schema: Schema, definitions: dict[str, Schema], recursive: bool) -> Schema:
    open_refs: list[str] = []
    names: dict[str, str] = {}
    kept: Schema = {}

    def write_out(node: Schema) -> Schema:
        node.pop("discriminator", None)  # which refers to definitions, and only repeats the tags
        if len(node.get("allOf", ())) == 1:
            node = {**node.pop("allOf")[0], **node}
        if "enum" in node and all(isinstance(value, str) for value in node["enum"]):
            node["type"] = "string"
        if not (ref := node.get("$ref", "")).startswith("#/") or ref in names.values():
            return node
        _, owner, name = node.pop("$ref").split("/")
        if ref in open_refs:
            if not recursive:
                return {"type": "object"}  # validation still goes all the way down
            return {"$ref": names.setdefault(ref, f"#/$defs/{name}.{len(names)}")}
        open_refs.append(ref)
        target = rewritten(definitions[owner][name], write_out)
        open_refs.pop()
        target.pop("title", None)
        if ref in names:
            kept[names[ref].rpartition("/")[2]] = target
        return {**target, **node}

    flat: Schema = rewritten(schema, write_out)
    return {**flat, "$defs": kept} if kept else flat


class _StandIn(type):
    """A class that looks like a Pydantic model, and whose values may be of any type."""

    def __instancecheck__(cls, instance: object) -> bool:
        return True


def _stand_in(decode: Callable[[bytes], Any], schema: Callable[[], Schema]) -> type:
    return _StandIn("Value", (), {"model_validate_json": decode, "model_json_schema": schema})


def _by_pydantic(kind: Any) -> type:
    from importlib import import_module

    adapter = import_module("pydantic").TypeAdapter(kind)
    return _stand_in(adapter.validate_json, adapter.json_schema)


def _one_of(members: tuple[Any, ...]) -> type:
    """Of the members that take a value, the one that drops the fewest of its keys."""
    decoders = [msgspec.json.Decoder(member, dec_hook=custom_value) for member in members]
    keys = [schema_of(member, recursive=False).get("properties", {}).keys() for member in members]

    def decode(text: bytes) -> Any:
        value, faults = msgspec.json.decode(text), []
        given = value.keys() if isinstance(value, dict) else set()
        for at in sorted(range(len(members)), key=lambda at: len(given - keys[at])):
            try:
                return decoders[at].decode(text)
            except msgspec.ValidationError as error:
                faults += [] if members[at] is NoneType else [str(error)]
        raise ValueError(f"It fits none of the choices: {'; '.join(faults)}")

    def schema() -> Schema:
        whole = schema_of(tuple[members], recursive=True)  # type: ignore[valid-type]
        return {"anyOf": whole["prefixItems"], "$defs": whole.get("$defs", {})}

    return _stand_in(decode, schema)


_encode = msgspec.json.Encoder().encode

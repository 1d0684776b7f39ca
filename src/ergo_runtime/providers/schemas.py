"""Tool schemas in a form that providers take. Calls are still checked against the original."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from .model import ToolSpec

Schema = dict[str, Any]

MAX_SUBSCHEMAS = 20_000
"""Inlining references can multiply a schema's size."""
_UNIONS = ("oneOf", "anyOf")
_DEFINITIONS = ("$defs", "definitions")
_MAPS = ("properties", "patternProperties", *_DEFINITIONS)
_LISTS = ("allOf", "prefixItems", *_UNIONS)
_OWN = {"object": ("properties", "required", "additionalProperties"), "array": ("items",)}
_NOT_AT_TOP = ("allOf", "enum", "const", "not", "$ref", "$schema", *_UNIONS)
_FOR_CLAUDE = {
    *("type", "properties", "required", "additionalProperties", "items", "anyOf"),
    *("enum", "const", "format", "default", "title", "description", "$schema"),
}
_CLAUDE_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "uuid")


class _Inexpressible(Exception):
    """Its argument ends the sentence "its schema ..."."""


def portable_tools(tools: Sequence[ToolSpec], takes_refs: bool) -> tuple[list[ToolSpec], list[str]]:
    """The tools that can be sent, and why each other can't. Sorted, for the provider's cache."""
    kept, faults = [], []
    for tool in sorted(tools, key=lambda tool: tool.name):
        try:
            rewriter = _Rewriter(tool.parameters, takes_refs)
            schema = rewriter.rewrite(rewriter.one_object(tool.parameters))
            kept.append(ToolSpec(tool.name, tool.description, schema))
        except _Inexpressible as error:
            faults.append(f"the tool '{tool.name}': its schema {error}")
        except RecursionError:
            faults.append(f"the tool '{tool.name}': its schema contains itself, or is too deep")
        except (AttributeError, TypeError):
            faults.append(f"the tool '{tool.name}': its schema is not valid")
    return kept, faults


def is_closed(schema: Any) -> bool:
    """Whether every object requires all its properties and allows no more, as strict modes ask."""
    if isinstance(schema, list):
        return all(map(is_closed, schema))
    if not isinstance(schema, dict) or not schema.keys() & {"type", "$ref", "anyOf", "enum"}:
        return False
    if "object" in _types(schema) and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    inner = [value for key in _MAPS for value in schema.get(key, {}).values()]
    return is_closed(inner + [schema[key] for key in ("items", *_LISTS) if key in schema])


def closed(schema: Any) -> Any:
    """A copy whose objects allow only the properties that they list, as Claude demands."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict) or (
        "properties" in schema and schema.keys() & {"allOf", "$ref", *_UNIONS}  # which may add some
    ):
        return schema
    new = {**schema, **{key: closed(schema[key]) for key in ("items", "anyOf") if key in schema}}
    for key in schema.keys() & _MAPS:
        new[key] = {name: closed(inner) for name, inner in schema[key].items()}
    if "properties" in schema:
        new.setdefault("additionalProperties", False)
    return new


def claude_can_hold(schema: Any) -> bool:
    """Claude refuses bounds, recursion and open objects, and leaves a keyless one empty."""
    if not isinstance(schema, dict) or schema.keys() - _FOR_CLAUDE:
        return False
    if "anyOf" in schema:
        return not schema.keys() & {"type", "properties"} and all(
            map(claude_can_hold, schema["anyOf"])
        )
    if "object" in _types(schema):
        parts = schema.get("properties", {}).values()
        is_open = schema.get("additionalProperties", False) is not False
        return bool(parts) and not is_open and all(map(claude_can_hold, parts))
    if "array" in _types(schema):
        return claude_can_hold(schema.get("items"))
    known_format = schema.get("format", "date") in _CLAUDE_FORMATS
    return known_format and bool(schema.keys() & {"type", "enum", "const"})


class _Rewriter:
    def __init__(self, root: Schema, takes_refs: bool) -> None:
        self._root, self._takes_refs, self._size = root, takes_refs, 0

    def one_object(self, schema: Any) -> Schema:
        """Providers want a plain object at the top, so alternatives are merged into one."""
        schema = self._visit(schema)
        if "$ref" in schema:
            return self.one_object(self._inlined(schema))
        if not _allows_object(schema):
            raise _Inexpressible("is not of an object")
        top = {key: value for key, value in schema.items() if key not in _NOT_AT_TOP}
        required = list(schema.get("required", ()))
        forms = {name: [form] for name, form in schema.get("properties", {}).items()}
        for key in ("allOf", *_UNIONS):
            given = [b for b in schema.get(key, ()) if b and _allows_object(self._visit(b))]
            branches = [self.one_object(branch) for branch in given]
            for branch in branches:
                for name, form in branch["properties"].items():
                    if form not in forms.setdefault(name, []):
                        forms[name].append(form)
                for name in branch.get("required", ()):
                    if key == "allOf" or all(name in b.get("required", ()) for b in branches):
                        required.append(name)
        properties = {name: f[0] if len(f) == 1 else {"anyOf": f} for name, f in forms.items()}
        top.update(type="object", properties=properties)
        return {**top, "required": list(dict.fromkeys(required))} if required else top

    def rewrite(self, schema: Any) -> Schema:
        schema = self._visit(schema)
        if "$ref" in schema:
            inlined = self._inlined(schema)
            into_definitions = schema["$ref"].startswith(("#/$defs/", "#/definitions/"))
            if not (self._takes_refs and (into_definitions or schema["$ref"] == "#")):
                return self.rewrite(inlined)
        new: Schema = {}
        for key, value in schema.items():
            if key in _DEFINITIONS and not self._takes_refs:
                continue
            if key in _MAPS:
                value = {name: self.rewrite(v) for name, v in value.items() if v is not False}
            elif key in _LISTS:
                value = [self.rewrite(item) for item in value if item is not False]
            elif key == "items":  # a list is the old spelling of a tuple
                value = self.rewrite({"anyOf": value} if isinstance(value, list) else value)
            elif key in ("additionalProperties", "not") and isinstance(value, dict):
                value = self.rewrite(value)
            new["anyOf" if key == "oneOf" and "anyOf" not in schema else key] = value
        types = _types(new)
        if "array" in types:
            new.setdefault("items", {})
        if isinstance(new.get("type"), list) and "anyOf" not in new:
            # Several servers' templates and grammars take `type` for a string.
            del new["type"]
            new["anyOf"] = [
                {"type": kind, **{key: new.pop(key) for key in _OWN.get(kind, ()) if key in new}}
                for kind in types
            ]
        return new

    def _visit(self, schema: Any) -> Schema:
        self._size += 1
        if self._size > MAX_SUBSCHEMAS:
            raise _Inexpressible(f"has over {MAX_SUBSCHEMAS:,} parts")
        return schema if isinstance(schema, dict) else {}

    def _inlined(self, schema: Schema) -> Schema:
        target: Any = self._root
        start, *steps = unquote(schema["$ref"]).split("/")
        try:
            for step in steps:
                name = step.replace("~1", "/").replace("~0", "~")
                target = target[int(name) if isinstance(target, list) else name]
        except (LookupError, ValueError):
            start = ""
        if start != "#":
            raise _Inexpressible("has a $ref to something outside it")
        return {**self._visit(target), **{k: v for k, v in schema.items() if k != "$ref"}}


def _allows_object(schema: Schema) -> bool:
    return "object" in (_types(schema) or ["object"])


def _types(schema: Schema) -> list[str]:
    kind = schema.get("type") or []
    return kind if isinstance(kind, list) else [kind]

"""Fields of typed results, and conditions on them. A condition is data: nothing is evaluated."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...errors import InputError, did_you_mean
from ...text import excerpt, json_text, json_value
from .plan import Test

WHOLE = "."
_ORDER = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", *_ORDER, "in", "contains")
_KINDS = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}

Schema = dict[str, Any]


def field_value(value: Any, field: Sequence[str], schema: Schema) -> Any:
    """A field that was left out has its schema's default, or else is null."""
    for depth, name in enumerate(field, 1):
        if isinstance(value, dict) and name in value:
            value = value[name]
        elif isinstance(value, dict):
            forms = field_forms(schema, field[:depth])
            value = next((form["default"] for form in forms if "default" in form), None)
        elif isinstance(value, list) and name.isdecimal() and float(name) < len(value):
            value = value[int(float(name))]  # int() refuses thousands of digits
        else:
            return None
    return value


def holds(test: Test, result: Any, schema: Schema) -> bool:
    value = field_value(result, test.field, schema)
    match test.operator:
        case "eq" | "ne":
            return _same(value, test.value) == (test.operator == "eq")
        case "in":
            return any(_same(value, choice) for choice in test.value)
        case "contains" if isinstance(value, list):
            return any(_same(item, test.value) for item in value)
        case "contains":
            return isinstance(value, str) and isinstance(test.value, str) and test.value in value
    compare: Callable[[Any, Any], bool] = _ORDER[test.operator]
    return _KINDS[type(value)] == "number" and compare(value, test.value)


def _same(one: Any, other: Any) -> bool:
    """In Python, True is 1."""
    return bool(one == other) and _KINDS[type(one)] == _KINDS[type(other)]


def field_forms(schema: Schema, field: Sequence[str]) -> list[Schema]:
    """The schemas that the field may have. Raises if it has none."""
    forms = list(_forms(schema, schema, set()))
    for name in field:
        known = [form.get("properties", {}) for form in forms]
        found = [properties[name] for properties in known if name in properties]
        for form in forms:
            if name.isdecimal() and "array" in _types(form):
                places = form.get("prefixItems", ())
                placed = float(name) < len(places)
                found.append(places[int(float(name))] if placed else form.get("items", {}))
            # A mapping, whose keys are open.
            found.append(
                form.get("additionalProperties", "object" in _types(form) and not any(known))
            )
        found = [each for each in found if each is not False]
        if not found:
            names = sorted({key for properties in known for key in properties})
            fix = f"{did_you_mean(name, names)}The fields are: {', '.join(names) or 'none'}."
            raise InputError(f"The schema has no field '{'.'.join(field)}'.", fix)
        forms = [form for each in found for form in _forms(each, schema, set())]
    return forms


def _forms(schema: Any, whole: Schema, followed: set[str]) -> Iterator[Schema]:
    """The schema, what it refers to, and its alternatives."""
    if not isinstance(schema, dict):
        yield {}
        return
    yield schema
    ref = schema.get("$ref")
    if isinstance(ref, str) and ref not in followed:
        followed.add(ref)
        target: Any = whole
        for key in ref.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        yield from _forms(target, whole, followed)
    for key in ("anyOf", "oneOf", "allOf"):
        for each in schema.get(key, ()):
            yield from _forms(each, whole, followed)


def _types(form: Schema) -> list[str]:
    given = form.get("type", [])
    names = [given] if isinstance(given, str) else given
    return ["number" if name == "integer" else name for name in names]


def tests_of(when: Any, schema: Schema | None) -> tuple[Test, ...]:
    """From `{FIELD: VALUE}` or `{FIELD: {OPERATOR: VALUE}}`. Raises for one that can't hold."""
    if not isinstance(when, Mapping) or not when:
        raise InputError("'when' is not a condition.", "Write {FIELD: VALUE} or {FIELD: {gte: 8}}.")
    if schema is None:
        raise InputError("A condition needs a typed result.", "Give the node an 'output'.")
    tests = []
    for name, wanted in json_value(dict(when)).items():
        field = () if name == WHOLE else tuple(name.split("."))
        forms = field_forms(schema, field)
        for key, value in wanted.items() if wanted and type(wanted) is dict else [("eq", wanted)]:
            tests.append(test := Test(field, key.lower(), value))
            _check(test, name, forms)
    return tuple(tests)


def _check(test: Test, name: str, forms: list[Schema]) -> None:
    if test.operator not in _OPERATORS:
        fix = f"Use {', '.join(_OPERATORS)}; a nested field is written 'a.b'."
        raise InputError(f"'{test.operator}' is not an operator.", fix)
    listed = [v for f in forms for v in f.get("enum", [f["const"]] if "const" in f else [])]
    free = {k for f in forms if not f.keys() & {"enum", "const"} for k in _types(f)}
    kinds = free | {_KINDS[type(value)] for value in listed}
    shown, has = excerpt(json_text(test.value), 80), " or ".join(sorted(kinds))
    if test.operator == "contains":
        if kinds and not kinds & {"array", "string"}:
            raise InputError(f"'{name}' is of type {has}, which contains nothing.", "Use eq.")
    elif test.operator in _ORDER:
        if _KINDS[type(test.value)] != "number" or (kinds and "number" not in kinds):
            cause = f"'{test.operator}' can't compare '{name}' with {shown}."
            raise InputError(cause, "Both must be numbers.")
    elif test.operator == "in" and not isinstance(test.value, list):
        raise InputError(f"'in' takes a list, not {shown}.", "Write [a, b].")
    elif kinds:
        for value in test.value if test.operator == "in" else [test.value]:
            if value is None or _KINDS[type(value)] in free or any(_same(value, v) for v in listed):
                continue
            has = "true or false" if has == "boolean" else f"of type {has}"
            fix = f"It is one of {json_text(listed)}." if listed else f"It is {has}."
            raise InputError(f"'{name}' can never be {excerpt(json_text(value), 80)}.", fix)

"""Checking a JSON value against a JSON Schema."""

from typing import Any

from .errors import InputError
from .text import excerpt


def misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """What is wrong with the value, if anything."""
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(schema, Draft202012Validator)
    try:
        # With a registry of our own, a `$ref` is never fetched.
        fault = exceptions.best_match(kind(schema, registry=Registry()).iter_errors(value))
    except Unresolvable as error:
        fix = "Put what it names under $defs."
        raise InputError(f"The schema's $ref '{error.ref}' leads nowhere.", fix) from None
    if fault is None:
        return None
    place = f" at {fault.json_path}" if fault.absolute_path else ""
    return f"{excerpt(fault.message, 500)}{place}"


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        cause = f"This is not a JSON Schema: {excerpt(error.message, 500)} at {error.json_path}."
        raise InputError(cause, "See json-schema.org.") from None
    return schema

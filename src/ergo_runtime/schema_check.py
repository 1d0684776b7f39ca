"""Checking a JSON value against a JSON Schema. `schema_limits` does it within a limit of time."""

from typing import Any

from .errors import InputError
from .text import excerpt, json_value

_TOO_DEEP = "it is nested too deeply"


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
        raise _leads_nowhere(error.ref) from None
    except RecursionError:
        return _TOO_DEEP
    if fault is None:
        return None
    place = f" at {fault.json_path}" if fault.absolute_path else ""
    return f"{excerpt(fault.message, 500)}{place}"


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy for a run to record. Raises for whatever would fail only once there is an answer."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        schema = dict(json_value(schema))
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        _check_references(schema)
        fault = misfit(None, schema)
    except InputError:
        raise
    except SchemaError as error:
        raise not_a_schema(f"{excerpt(error.message, 500)} at {error.json_path}") from None
    except Exception as error:  # jsonschema assumes more than its metaschemas check
        raise not_a_schema(str(error)) from None
    if fault == _TOO_DEEP:
        raise InputError("The schema's $ref leads back to itself.", "Have it name another part.")
    return schema


def _check_references(schema: dict[str, Any]) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    whole = Resource.from_contents(schema, DRAFT202012)
    # With a registry of our own, a `$ref` is never fetched.
    parts = [(whole, Registry[Any]().resolver_with_root(whole))]
    for part, resolver in parts:
        if isinstance(part.contents, dict) and (ref := part.contents.get("$ref")) is not None:
            try:
                resolver.lookup(ref)
            except (Unresolvable, ValueError):
                raise _leads_nowhere(ref) from None
        parts += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]


def not_a_schema(why: str) -> InputError:
    return InputError(f"This is not a JSON Schema: {excerpt(why, 600)}.", "See json-schema.org.")


def _leads_nowhere(ref: str) -> InputError:
    fix = "Put what it names under $defs: no other file is read."
    return InputError(f"The schema's $ref '{ref}' leads nowhere.", fix)

"""Checking a JSON value against a JSON Schema."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .errors import InputError
from .text import excerpt, json_text, json_value

_TOO_DEEP = "it is nested too deeply"
_SECONDS, _CHARACTERS_A_SECOND = 1, 50_000


class _Overdue(BaseException):
    """No library's `except Exception` stops it."""


def misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """What is wrong with the value, if anything."""
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(schema, Draft202012Validator)
    try:
        with _in_time(_SECONDS + len(json_text(value)) / _CHARACTERS_A_SECOND):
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
        with _in_time(_SECONDS):
            schema = dict(json_value(schema))
            validators.validator_for(schema, Draft202012Validator).check_schema(schema)
            _check_references(schema)
        fault = misfit(None, schema)
    except InputError:
        raise
    except SchemaError as error:
        cause = f"This is not a JSON Schema: {excerpt(error.message, 500)} at {error.json_path}."
        raise InputError(cause, "See json-schema.org.") from None
    except Exception as error:  # jsonschema assumes more than its metaschemas check
        cause = f"This is not a JSON Schema: {excerpt(str(error), 500)}."
        raise InputError(cause, "See json-schema.org.") from None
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


@contextmanager
def _in_time(seconds: float) -> Iterator[None]:
    """A `pattern`, or `$ref`s that multiply, can take for ever. Only a signal interrupts `re`."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise _Overdue

    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _Overdue:
        cause = "The schema takes too long to check."
        raise InputError(
            cause, "Make it smaller, with simpler patterns.", code="slow-schema"
        ) from None
    finally:
        signal.signal(signal.SIGVTALRM, before)


def _leads_nowhere(ref: str) -> InputError:
    fix = "Put what it names under $defs: no other file is read."
    return InputError(f"The schema's $ref '{ref}' leads nowhere.", fix)

"""A question as the flat form that clients of MCP and of ACP draw, and back."""

from collections.abc import Callable, Mapping
from typing import Any

from ergo_runtime.events import Question
from ergo_runtime.schema_check import misfit

from .forms import Field, answer_from_values, fields_of
from .requests import choice_text, free_answer

Json = dict[str, Any]

_ONLY_FIELD = "answer"
# A form has these types and keywords. Anything else is typed as text.
_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
}


def form_schema(question: Question, choices_of: Callable[[Field], Json]) -> Json:
    """`choices_of` gives the protocol's keywords for a field that takes only its choices."""
    fields = _by_key(question)
    return {
        "type": "object",
        "properties": {key: _property(field, choices_of) for key, field in fields.items()},
        "required": [key for key, field in fields.items() if field.required],
    }


def answer_from_form(question: Question, content: Mapping[str, Any]) -> Any:
    """Raises if it doesn't fit."""
    values = {}
    for key, field in _by_key(question).items():
        value = content.get(key)
        if value is not None and (value != "" or field.required):
            values[field.name] = field.value_of(value) if isinstance(value, str) else value
    return answer_from_values(question, values)


def _by_key(question: Question) -> dict[str, Field]:
    return {field.name or _ONLY_FIELD: field for field in fields_of(question)}


def _property(field: Field, choices_of: Callable[[Field], Json]) -> Json:
    given, kinds = field.schema, field.kinds - {"null"}
    shown: Json = {"type": "string", "title": field.prompt or "Answer"}
    if len(kinds) == 1 and not field.choices and (kind := min(kinds)) in _KEYWORDS:
        shown |= {"type": kind} | {key: given[key] for key in _KEYWORDS[kind] if key in given}
    else:
        choices = ", ".join(choice_text(*choice) for choice in field.choices)
        shown["description"] = ", or ".join(filter(None, (choices, free_answer(field))))
        if field.choices and not kinds:
            shown |= choices_of(field)
    if (default := given.get("default")) is not None and not misfit(default, shown):
        shown["default"] = default
    return shown

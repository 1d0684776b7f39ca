"""An approval or a question as an elicitation, and its response as a decision."""

from typing import Any

import mcp_types as types
from msgspec.structs import replace

from ergo_runtime.errors import InputError
from ergo_runtime.events import Approval, Decision
from ergo_runtime.schema_check import misfit

from ..views.forms import Field, fields_of
from ..views.requests import choice_text, free_answer, request_rows

_ONLY_FIELD = "answer"
_FIRST_WITH_TITLES = "2025-11-25"
# Accepting is not enough: some clients accept, unasked, a form that needs no input.
_APPROVAL = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Approve this, once", "default": False},
        "reason": {"type": "string", "title": "If not, what to tell the agent"},
    },
    "required": ["approve"],
}
# A form is flat, and has these types and keywords. Anything else is typed as text.
_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
}


def request_text(approval: Approval) -> str:
    """Without the rules for "always", by which a client would widen the policy."""
    return "\n".join(row.margin + row.text for row in request_rows(replace(approval, rules=())))


def form_for(approval: Approval, protocol: str, problem: str) -> types.ElicitRequest:
    schema: dict[str, Any] = _APPROVAL
    if question := approval.question:
        fields = fields_of(question)
        parts = question.schema.get("properties") or {"": question.schema}
        schema = {
            "type": "object",
            "properties": {
                field.name or _ONLY_FIELD: _property(field, parts.get(field.name), protocol)
                for field in fields
            },
            "required": [field.name or _ONLY_FIELD for field in fields if field.required],
        }
    lead = f"That answer was not taken: {problem}\n\n" if problem else ""
    message = f"{lead}{request_text(approval)}\n\nRequest {approval.id}"
    params = types.ElicitRequestFormParams(message=message, requested_schema=schema)
    return types.ElicitRequest(params=params)


def decision_from(response: types.ElicitResult, approval: Approval) -> Decision | None:
    """None if it is left for later. Raises for an answer that doesn't fit."""
    if response.action != "accept":
        return Decision(False) if response.action == "decline" else None
    content = response.content or {}
    if not approval.question:
        approved, reason = content.get("approve"), content.get("reason")
        if not isinstance(approved, bool):
            return None
        return Decision(approved, "" if approved else str(reason or ""))
    values = {}
    for field in fields_of(approval.question):
        value = content.get(field.name or _ONLY_FIELD)
        if value is not None and (value != "" or field.required):
            values[field.name] = field.value_of(value) if isinstance(value, str) else value
    answer = values if approval.question.schema.get("properties") else values.get("", values)
    if fault := misfit(answer, approval.question.schema):
        raise InputError(fault)
    return Decision(True, answer=answer)


def _property(field: Field, schema: object, protocol: str) -> dict[str, Any]:
    given = schema if isinstance(schema, dict) else {}
    kinds, default = field.kinds - {"null"}, given.get("default")
    shown: dict[str, Any] = {"type": "string", "title": field.prompt or "Answer"}
    if len(kinds) == 1 and not field.choices and (kind := min(kinds)) in _KEYWORDS:
        shown |= {"type": kind} | {key: given[key] for key in _KEYWORDS[kind] if key in given}
    else:
        choices = ", ".join(choice_text(*choice) for choice in field.choices)
        shown["description"] = ", or ".join(filter(None, (choices, free_answer(field))))
        if field.choices and not kinds:
            shown |= _choices(field, protocol)
    if default is not None and not misfit(default, shown):
        shown["default"] = default
    return shown


def _choices(field: Field, protocol: str) -> dict[str, Any]:
    values, labels = [str(v) for v, _ in field.choices], [label for _, label in field.choices]
    if values == labels:
        return {"enum": values}
    if protocol < _FIRST_WITH_TITLES:
        return {"enum": values, "enumNames": labels}
    return {"oneOf": [{"const": str(value), "title": label} for value, label in field.choices]}

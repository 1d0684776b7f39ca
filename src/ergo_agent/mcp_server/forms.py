"""An approval or a question as an elicitation, and its response as a decision."""

from typing import Any

import mcp_types as types
from msgspec.structs import replace

from ergo_runtime.events import Approval, Decision

from ..views.elicitation import answer_from_form, form_schema
from ..views.forms import Field
from ..views.literal import joined
from ..views.requests import request_rows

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


def request_text(approval: Approval) -> str:
    """Without the rules for "always", by which a client would widen the policy."""
    return joined(request_rows(replace(approval, rules=())))


def form_for(approval: Approval, protocol: str, problem: str) -> types.ElicitRequest:
    schema: dict[str, Any] = _APPROVAL
    if approval.question:
        schema = form_schema(approval.question, lambda field: _choices(field, protocol))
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
    return Decision(True, answer=answer_from_form(approval.question, content))


def _choices(field: Field, protocol: str) -> dict[str, Any]:
    values, labels = [str(v) for v, _ in field.choices], [label for _, label in field.choices]
    if values == labels:
        return {"enum": values}
    if protocol < _FIRST_WITH_TITLES:
        return {"enum": values, "enumNames": labels}
    return {"oneOf": [{"const": str(value), "title": label} for value, label in field.choices]}

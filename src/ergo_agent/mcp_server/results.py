"""A run's result as a tool's. Whatever did not complete is an error, and says so first."""

from collections.abc import Iterator
from typing import Any, get_args

import mcp_types as types

from ergo_runtime.events import Approval, Proposal, Result
from ergo_runtime.status import Status
from ergo_runtime.text import well_formed

from .forms import request_text

_TEXT = {"type": "string"}
_CALLS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "id": _TEXT,
            "agents": {"type": "array", "items": _TEXT},
            "tool": _TEXT,
            "arguments": {"type": "object"},
        },
    },
}
SCHEMA = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "enum": list(get_args(Status))},
        "text": _TEXT | {"description": "The answer, only if the status is `completed`."},
        "sessionId": _TEXT,
        "error": _TEXT,
        "approvals": _CALLS,
        "proposals": _CALLS,
    },
    "required": ["status", "text", "sessionId"],
}


def refusal(text: str) -> types.CallToolResult:
    """For a call that no run came of."""
    return types.CallToolResult(content=[types.TextContent(text=well_formed(text))], is_error=True)


def tool_result(result: Result, flags: str) -> types.CallToolResult:
    """`flags` are what `ergo approve` and its like need, to go on with the run."""
    completed = result.status == "completed"
    remarks = "\n\n".join(_remarks(result, flags))
    data: dict[str, Any] = {
        "status": result.status,
        "text": result.text,
        "sessionId": result.session_id,
    }
    further = {
        # Some clients show their model nothing but the structured content.
        "error": None if completed else remarks,
        "approvals": list(map(_call, result.approvals)),
        "proposals": list(map(_call, result.proposals)),
    }
    return types.CallToolResult(
        content=[
            types.TextContent(text=text) for text in (completed and result.text, remarks) if text
        ],
        structured_content=data | {key: value for key, value in further.items() if value},
        is_error=not completed,
    )


def _call(call: Approval | Proposal) -> dict[str, Any]:
    return {"id": call.id, "agents": call.agents, "tool": call.tool, "arguments": call.arguments}


def _remarks(result: Result, flags: str) -> Iterator[str]:
    if result.status != "completed":
        yield f"Not finished: the run's status is {result.status}. {result.error or ''}".strip()
    for approval in result.approvals:
        target = approval.id + flags
        yes = f"answer {target} ANSWER" if approval.question else f"approve {target}"
        yield request_text(approval)
        yield f"Only the user may decide. They can run `ergo {yes}` or `ergo deny {target}`."
    if result.status in ("running", "stopped"):
        when = "If no process is at work on it, the" if result.status == "running" else "The"
        yield f"{when} user can go on with `ergo resume {result.session_id}{flags}`."
    if result.status in ("running", "stopped", "paused"):
        yield "Afterwards, fetch the result with ergo_result."
    for proposal in result.proposals:
        command = f"ergo apply {proposal.id}{flags}"
        yield f"A call of {proposal.tool} was only proposed. The user can run `{command}`."
    if result.status != "completed" and result.text:
        yield f"The agent's last words, which are not an answer: {result.text}"
    yield f"sessionId: {result.session_id}"

"""A request that the server answers with questions, and that is then sent again with the answers.

The server has done nothing yet and keeps nothing. So each round is noted in the log, and after a
pause the call goes on from its last round, in whichever process.
"""

import asyncio
from collections.abc import Awaitable, Callable

from ...errors import ToolError
from ...tools.context import ToolContext
from .answers import Answers
from .content import Json

MAX_ROUNDS = 10
_NOTE = "mcp-round"
_POLL_SECONDS = 0.1


async def to_completion(
    send: Callable[[Json], Awaitable[Json]],
    answers: Answers,
    context: ToolContext | None,
    origin: str | None,
) -> Json:
    """`send` takes what to add to the request's parameters."""
    call = context and context.idempotency_key
    notes = context.notes.get(_NOTE, ()) if context else ()
    asked: Json | None = next((note for note in reversed(notes) if note["call"] == call), None)
    if asked and asked["origin"] != origin:
        raise ToolError("The tool's name now stands for another server than the one that asked.")
    while True:
        result = await send(await _reply_to(asked, answers) if asked else {})
        kind = result.get("resultType") or "complete"
        if kind == "complete":
            return result
        requests = result.get("inputRequests") or {}
        if kind != "input_required" or not _are_requests(requests):
            raise ToolError("The MCP server's answer is of a kind that we don't know.")
        number = asked["number"] + 1 if asked else 1
        if number > MAX_ROUNDS:
            raise ToolError(f"The MCP server still wanted more after {MAX_ROUNDS} rounds of input.")
        asked = {"call": call, "origin": origin, "number": number, "requests": requests}
        asked["state"] = result.get("requestState")
        if context:
            await context.note(_NOTE, asked)


async def _reply_to(asked: Json, answers: Answers) -> Json:
    reply = {} if asked["state"] is None else {"requestState": asked["state"]}
    if asked["requests"]:
        reply["inputResponses"] = await answers.round(asked["requests"], asked["number"])
    else:
        await asyncio.sleep(_POLL_SECONDS)
    return reply


def _are_requests(requests: object) -> bool:
    return isinstance(requests, dict) and all(
        isinstance(each, dict) and isinstance(each.get("params") or {}, dict)
        for each in requests.values()
    )

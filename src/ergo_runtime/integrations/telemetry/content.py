"""Messages in the shape of OpenTelemetry's GenAI conventions."""

from typing import Any

from ...extensions import Activity
from ...text import excerpt, json_text

MAX_PART_CHARACTERS = 20_000

Json = dict[str, Any]


def finish_reason(reply: Json) -> str:
    if reason := reply.get("stopReason"):
        return "content_filter" if reason == "refusal" else str(reason)
    return "tool_call" if any(part["type"] == "toolCall" for part in reply["content"]) else "stop"


def content_of(activity: Activity) -> dict[str, str]:
    given, output = activity.input(), activity.output
    found: Json = {}
    if activity.kind == "call":
        found["gen_ai.tool.call.arguments"] = given
        if activity.status == "completed":
            found["gen_ai.tool.call.result"] = excerpt(output, MAX_PART_CHARACTERS)
    else:
        if isinstance(given, str):  # an agent's task and answer
            given = {"messages": [_said("user", given)]}
            output = output and _said("assistant", output)
        if given.get("system"):
            found["gen_ai.system_instructions"] = [_text("text", given["system"])]
        found["gen_ai.input.messages"] = list(map(_message, given["messages"]))
        if output:
            ended = {"finish_reason": finish_reason(output)}
            found["gen_ai.output.messages"] = [_message(output) | ended]
    return {key: v if isinstance(v, str) else json_text(v) for key, v in found.items()}


def _said(role: str, text: str) -> Json:
    return {"role": role, "content": [{"type": "text", "text": text}]}


def _message(message: Json) -> Json:
    parts = list(map(_part, message["content"]))
    if message["role"] != "toolResult":
        return {"role": message["role"], "parts": parts}
    response = "".join(part["content"] for part in parts)
    part = {"type": "tool_call_response", "id": message["toolCallId"], "response": response}
    return {"role": "tool", "parts": [part]}


def _part(part: Json) -> Json:
    match part["type"]:
        case "text":
            return _text("text", part["text"])
        case "thinking":
            return _text("reasoning", part["thinking"])
        case "toolCall":
            return {"type": "tool_call"} | {
                key: part.get(key) for key in ("id", "name", "arguments")
            }
    return _text("text", f"({part['mimeType']} left out)")


def _text(kind: str, text: str) -> Json:
    return {"type": kind, "content": excerpt(text, MAX_PART_CHARACTERS)}

"""Pi's messages as ours, and ours as Pi's. Only what a model is given matters here."""

from datetime import datetime
from typing import Any

import msgspec

from ergo_runtime.messages import (
    AssistantMessage,
    File,
    Image,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)

Json = dict[str, Any]

EARLIER = "[A summary of the conversation before this point]\n"
ELSEWHERE = "[A summary of a branch that the conversation has left]\n"
SYSTEM = "[A system message in the imported session]\n"


def from_pi(message: Json) -> Message | None:
    """None for one that Pi would not send, or that has no place among ours."""
    content = message.get("content")
    match message.get("role"):
        case "user" | "custom":
            return UserMessage([*parts(content)])
        case "assistant" if message.get("stopReason") not in ("error", "aborted"):
            return _reply(message)
        case "toolResult":
            details = message.get("details")
            # Other details have meanings of their own here, such as a file that may be read.
            diff = isinstance(details, dict) and (details.get("patch") or details.get("diff"))
            return ToolResult(
                str(message.get("toolCallId")),
                str(message.get("toolName")),
                parts(content),
                is_error=bool(message.get("isError")),
                details={"diff": diff} if isinstance(diff, str) else None,
            )
        case "bashExecution" if not message.get("excludeFromContext"):
            return said(_command(message))
        case "branchSummary":
            return said(f"{ELSEWHERE}{message.get('summary')}")
        case "compactionSummary":
            return said(f"{EARLIER}{message.get('summary')}")
    return None


def system_note(message: Any) -> str:
    """Its sections and tools describe Pi, and so give way to the agent's own."""
    if not isinstance(message, dict) or message.get("role") != "system":
        return ""
    text = "\n".join(part.text for part in parts(message.get("content")) if isinstance(part, Text))
    return SYSTEM + text if text.strip() else ""


def said(text: str) -> UserMessage:
    return UserMessage([Text(text)])


def parts(content: Any) -> list[Text | Image]:
    return [block for block in blocks(content) if isinstance(block, Text | Image)]


def blocks(content: Any) -> list[Text | Image | Thinking | ToolCall]:
    """Without their seals, which only the server that made them can take."""
    if not isinstance(content, list):
        return [Text(content)] if isinstance(content, str) else []
    found: list[Text | Image | Thinking | ToolCall] = []
    for block in content:
        match block:
            case {"type": "text", "text": str(text)}:
                found.append(Text(text))
            case {"type": "image", "data": str(data), "mimeType": str(kind)}:
                found.append(Image(data, kind))
            case {"type": "thinking", "thinking": str(text)}:
                found.append(Thinking(text))
            case {"type": "toolCall", "id": str(key), "name": str(name)}:
                arguments = block.get("arguments")
                found.append(ToolCall(name, arguments if isinstance(arguments, dict) else {}, key))
    return found


def _reply(message: Json) -> AssistantMessage:
    content = [block for block in blocks(message.get("content")) if not isinstance(block, Image)]
    used: set[str] = set()
    for at, block in enumerate(content):
        if isinstance(block, ToolCall):
            block.id += f"_{at}" if block.id in used else ""
            used.add(block.id)
    reply = AssistantMessage(content, model=f"{message.get('provider')}/{message.get('model')}")
    if message.get("stopReason") == "length":
        reply.stop_reason = "length"
    try:
        reply.usage = msgspec.convert(message["usage"], Usage)
        reply.cost = float(message["usage"]["cost"]["total"])
    except (msgspec.ValidationError, LookupError, TypeError, ValueError, OverflowError):
        pass  # unknown, then
    return reply


def _command(ran: Json) -> str:
    lines = [f"[The user ran a command]\n$ {ran.get('command')}", str(ran.get("output") or "")]
    if ran.get("cancelled"):
        lines.append("[It was cancelled.]")
    elif ran.get("exitCode"):
        lines.append(f"[Its exit code was {ran['exitCode']}.]")
    if ran.get("truncated"):
        rest = f" All of it is in {ran['fullOutputPath']}." if ran.get("fullOutputPath") else ""
        lines.append(f"[The output was cut short.{rest}]")
    return "\n".join(filter(None, lines))


def to_pi(message: Message, when: datetime) -> Json:
    content = [block_to_pi(block) for block in message.content]
    fields: Json = {"role": "user", "content": content, "timestamp": int(when.timestamp() * 1000)}
    if isinstance(message, ToolResult):
        fields["role"], fields["isError"] = "toolResult", message.is_error
        fields["toolCallId"], fields["toolName"] = message.tool_call_id, message.tool_name
    elif isinstance(message, AssistantMessage):
        calls = any(isinstance(block, ToolCall) for block in message.content)
        stop = "length" if message.stop_reason == "length" else "stop"
        fields |= {"role": "assistant", "api": "ergo", "stopReason": "toolUse" if calls else stop}
        fields |= spend_to_pi(message.model, message.usage, message.cost)
    return fields


def spend_to_pi(model: str, usage: Usage | None, cost: float | None) -> Json:
    provider, _, name = model.partition("/")
    counts = msgspec.to_builtins(usage := usage or Usage())
    costs = dict.fromkeys(counts, 0) | {"total": cost or 0}
    totals = {"totalTokens": usage.total, "cost": costs}
    return {"provider": provider, "model": name, "usage": counts | totals}


def block_to_pi(block: Text | Image | File | Thinking | ToolCall) -> Json:
    match block:
        case Text():
            return {"type": "text", "text": block.text}
        case Image():
            return {"type": "image", "data": block.data, "mimeType": block.mime_type}
        case File():
            return {"type": "text", "text": f"({block.name} left out: Pi takes no such file)"}
        case Thinking():
            return {"type": "thinking", "thinking": block.thinking}
    return {"type": "toolCall", "id": block.id, "name": block.name, "arguments": block.arguments}

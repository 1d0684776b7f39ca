"""What an agent is sent: the prompt, and before it whatever its own session may lack."""

import re
from collections.abc import Sequence
from typing import Any

from acp.schema import PromptCapabilities

from ...events import OwnCall
from ...messages import (
    AssistantMessage,
    Image,
    Message,
    Part,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)
from ...sessions.thread import Thread
from ...text import excerpt, json_text
from .config import start_tool
from .pipes import Fault
from .tools import SIGN_IN

MAX_RECAP_CHARACTERS = 100_000
_DETAIL = 2000
_COMMAND = re.compile(r"/[^\s/]+(\s|$)")

_EARLIER = "[From Ergo, for context. This was said and done earlier in the conversation.]"
_NOW = "[That was the record. The new message follows.]"
_INTERRUPTED = (
    "[From Ergo. Your turn was interrupted, by a wait for the user or a limit or a crash, and "
    "your process was started again. Any terminals have ended. Below is the record, in which a "
    "request that you saw cancelled may since have been carried out.]"
)
_GO_ON = (
    "[Go on with the task from there, and repeat nothing that is done. If your last request was "
    "permitted, or you need its whole answer, send the same request again: it is answered from "
    "the record.]"
)


def since(thread: Thread, told: int) -> list[Message]:
    """The conversation after that entry, less the calls that are none of the agent's business."""
    first = next((n for n, seq in enumerate(thread.seqs) if seq > told), len(thread.seqs))
    ours = (start_tool(thread.name), SIGN_IN)

    def is_ours(message: Message) -> bool:
        if isinstance(message, ToolResult):
            return message.tool_name in ours
        return all(isinstance(b, ToolCall) and b.name in ours for b in message.content)

    return [message for message in thread.messages[first:] if not is_ours(message)]


def is_command(news: Sequence[Message]) -> bool:
    """An agent looks for its slash commands at the very start, so one goes alone."""
    return isinstance(news[-1], UserMessage) and bool(_COMMAND.match(text_of(news[-1])))


def briefing(thread: Thread, news: Sequence[Message], *, interrupted: bool) -> list[Part]:
    cut = len(news)
    while cut and isinstance(news[cut - 1], UserMessage):
        cut -= 1
        if news[cut] is thread.asked[0]:  # an earlier prompt was cancelled or failed: no new order
            break
    fresh = [part for m in news[cut:] if isinstance(m, UserMessage) for part in m.content]
    lines = [line for message in news[:cut] for line in _lines(message)]
    if interrupted:
        lines += (_own_call(call) for call in thread.own_calls.values())
        record = _INTERRUPTED, _latest(lines, thread), _GO_ON
        media = [p for m in thread.asked for p in m.content if not isinstance(p, Text)]
        return [Text("\n\n".join(filter(None, record))), *(p for p in media if cut), *fresh]
    if is_command(news):
        return [part for part in news[-1].content if isinstance(part, Part)]
    return [Text(f"{_EARLIER}\n\n{_latest(lines, None)}\n\n{_NOW}\n"), *fresh] if lines else fresh


def _latest(lines: list[str], working: Thread | None) -> str:
    """The end of a long record, and in any case the task."""
    text = "\n\n".join(lines)
    if len(text) <= MAX_RECAP_CHARACTERS:
        return text
    task = "".join(f"User: {text_of(m)}\n\n" for m in working.asked) if working else ""
    return f"{task}[A part is left out here.]\n{text[-MAX_RECAP_CHARACTERS:]}"


def _lines(message: Message) -> list[str]:
    if isinstance(message, ToolResult):
        return [f"{'Failed' if message.is_error else 'Result'}: {excerpt(message.text, _DETAIL)}"]
    who = "Agent" if isinstance(message, AssistantMessage) else "User"
    said = [f"{who}: {text}"] if (text := text_of(message).strip()) else []
    if isinstance(message, UserMessage) and not all(type(p) is Text for p in message.content):
        said.append("[That came with an attachment, which is not sent again.]")
    calls = [block for block in message.content if isinstance(block, ToolCall)]
    return said + [f"Request: {c.name} {excerpt(json_text(c.arguments), _DETAIL)}" for c in calls]


def _own_call(call: OwnCall) -> str:
    return f"Your own tool call, as you last reported it: {call.title} ({call.status})"


def blocks(parts: Sequence[Part], takes: PromptCapabilities) -> list[dict[str, Any]]:
    return [_block(part, takes) for part in parts]


def _block(part: Part, takes: PromptCapabilities) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    kind = "image" if isinstance(part, Image) else part.mime_type.partition("/")[0]
    if (kind == "image" and takes.image) or (kind == "audio" and takes.audio):
        return {"type": kind, "data": part.data, "mimeType": part.mime_type}
    if not isinstance(part, Image) and kind != "audio" and takes.embedded_context:
        from urllib.parse import quote

        uri = f"attachment:{quote(part.name)}"
        content = {"uri": uri, "blob": part.data, "mimeType": part.mime_type}
        return {"type": "resource", "resource": content}
    raise Fault(f"takes no {part.mime_type} attachments.", "Name the file in the prompt instead.")

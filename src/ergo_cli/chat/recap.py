"""The end of an earlier conversation, shown when it is taken up again."""

from rich.text import Text

from ergo_runtime.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from ergo_runtime.messages import Text as Words
from ergo_runtime.text import excerpt

from ..views import wording
from ..views.scene import Scene

_MESSAGES = 20
_LENGTH = 4000


def recap(messages: list[Message], scene: Scene) -> None:
    failed = {m.tool_call_id: m.is_error for m in messages[-200:] if isinstance(m, ToolResult)}
    said = [message for message in messages if not isinstance(message, ToolResult)]
    if len(said) > _MESSAGES:
        scene.say(f"… {len(said) - _MESSAGES:,} earlier messages", "dim")
    for message in said[-_MESSAGES:]:
        if isinstance(message, UserMessage):  # any further parts are attachments
            first = next((part.text for part in message.content if isinstance(part, Words)), "")
            scene.add_prompt(first or "(an attachment)")
        elif isinstance(message, AssistantMessage):
            scene.add_markdown(excerpt(message.text, _LENGTH))
            for call in (block for block in message.content if isinstance(block, ToolCall)):
                mark = {True: "✗", False: "✓", None: "…"}[failed.get(call.id)]
                line = f"{mark} {wording.call_summary(call)}"
                scene.add(Text(line, "dim", no_wrap=True, overflow="ellipsis"))
    scene.gap()

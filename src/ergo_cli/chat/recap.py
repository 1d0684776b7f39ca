"""The end of an earlier conversation, shown when it is taken up again.

It comes from the log, since the model's copy has summaries and notes in the user's place.
"""

from rich.text import Text

from ergo_agent.branches import prompt_of
from ergo_agent.views import wording
from ergo_runtime.messages import AssistantMessage, ToolCall, ToolResult
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.store import Log
from ergo_runtime.text import excerpt

from ..views.scene import Scene

_MESSAGES = 20
_LENGTH = 4000


def recap(log: Log, scene: Scene) -> None:
    marks: dict[str, str] = {}
    said: list[entries.EntryBase] = []
    for entry in entries.branch(log.entries, len(log.entries)):
        match entry:
            case entries.MessageAdded(message=ToolResult() as result):
                marks.setdefault(result.tool_call_id, "✗" if result.is_error else "✓")
            case entries.Proposed():
                marks[entry.call_id] = "proposed:"
            case entries.RunStarted() | entries.MessageAdded() | entries.Compacted():
                said += [] if entry.thread else [entry]
    if len(said) > _MESSAGES:
        scene.say(f"… {len(said) - _MESSAGES:,} earlier messages", "dim")
    for entry in said[-_MESSAGES:]:
        match entry:
            case entries.MessageAdded(message=AssistantMessage() as reply):
                scene.add_markdown(excerpt(reply.text, _LENGTH))
                for call in (block for block in reply.content if isinstance(block, ToolCall)):
                    line = f"{marks.get(call.id, '…')} {wording.call_summary(call)}"
                    scene.add(Text(line, "dim", no_wrap=True, overflow="ellipsis"))
            case entries.Compacted():
                scene.say("≡ The conversation was compacted here.", "dim")
            case entries.MessageAdded(posted=None) if entry.seq > log.header.imported:
                scene.say(wording.one_line(prompt_of(entry)), "dim")  # Ergo's words to the model
            case _:
                scene.add_prompt(prompt_of(entry) or "(an attachment)")
    scene.gap()

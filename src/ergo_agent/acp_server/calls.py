"""Tool calls and delegates, as the cards that an editor shows."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ergo_runtime import events
from ergo_runtime.errors import ToolError
from ergo_runtime.messages import Image, ToolCall, ToolResult
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.text import excerpt

from ..views import wording
from ..views.literal import fenced
from ..views.requests import chain
from .diffs import NEW, diff_content, hunks_of
from .editor import Editor, text_content
from .wire import Json

_SHOWN = 60_000
_LIVE = 8_000
"""Each update replaces a card's content, so only this much of the end is sent again."""
_KINDS = {
    **dict.fromkeys(("read", "ls", "git_read"), "read"),
    **dict.fromkeys(("write", "edit"), "edit"),
    **dict.fromkeys(("grep", "find"), "search"),
    **dict.fromkeys(("todo", "subagent", "graph"), "think"),
    "bash": "execute",
    "web_search": "fetch",
    "propose_plan": "switch_mode",
}
_WITH_PATH = ("read", "edit", "search")


@dataclass(slots=True)
class _Open:
    call: ToolCall
    agents: tuple[str, ...]
    output: str = ""


class Calls:
    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor, self._workspace = editor, workspace
        self._open: dict[str, _Open] = {}
        self._delegates: dict[int, tuple[str, str]] = {}
        """By thread: the card's id, and the task."""
        self._reported: set[str] = set()

    def announce(self, call: ToolCall, agents: tuple[str, ...], named: tuple[str, ...]) -> None:
        self._open[call.id] = _Open(call, agents)
        by = f"{chain(named)}: " if len(named) > 1 else ""
        card = self.card(call) | {"title": by + wording.call_summary(call)}
        self._editor.update("tool_call", status="pending", **card)

    def card(self, call: ToolCall) -> Json:
        card = {"toolCallId": call.id, "kind": _KINDS.get(call.name, "other")}
        place: Json = {"path": self.path(call)}
        if type(line := call.arguments.get("offset")) is int and 0 < line < 2**31:
            place["line"] = line
        return card | {"rawInput": call.arguments, "locations": [place] if place["path"] else []}

    def path(self, call: ToolCall) -> str | None:
        given = call.arguments.get("path")
        with suppress(ToolError, ValueError):
            if isinstance(given, str) and _KINDS.get(call.name) in _WITH_PATH:
                return self._workspace.resolve(given)
        return None

    def diff(self, call: ToolCall, diff: str | None, on_disk: int | None) -> list[Json]:
        path = self.path(call)
        return diff_content(path, diff, on_disk) if path and diff else []

    def call_of(self, approval: events.Approval) -> ToolCall:
        """Of equal calls, the very one; after a resume, which reads the log anew, the first."""
        asked = (approval.agents, approval.tool, approval.arguments)
        equal = [
            each.call
            for each in self._open.values()
            if (each.agents, each.call.name, each.call.arguments) == asked
        ]
        equal.sort(key=lambda call: call.arguments is not approval.arguments)
        if not equal:  # another process has gone on with the session
            equal = [ToolCall(approval.tool, approval.arguments, approval.id)]
            self.announce(equal[0], approval.agents, approval.agents)
        return equal[0]

    def start(self, call: ToolCall) -> None:
        if call.id in self._open:
            self.change(call.id, status="in_progress")

    def progress(self, call_id: str, text: str) -> None:
        if found := self._open.get(call_id):
            ending = "" if found.call.name == "bash" or text.endswith("\n") else "\n"
            found.output = (found.output + text + ending)[-_LIVE:]
            self.change(call_id, content=[text_content(fenced(found.output))])

    def finish(self, result: ToolResult, *, live: bool) -> None:
        if not (found := self._open.pop(result.tool_call_id, None)):
            return
        diff, fields = (result.details or {}).get("diff"), {}
        diff = diff if isinstance(diff, str) else None  # an imported log may hold anything
        if content := self.diff(found.call, diff, NEW if live else None):
            lines = (hunk.starts[NEW] + 1 for hunk in hunks_of(diff or ""))
            fields["locations"] = [{"path": content[0]["path"], "line": line} for line in lines]
        else:
            text = "\n".join(filter(None, [excerpt(result.text, _SHOWN), diff]))
            content = [text_content(fenced(text))] if text.strip() else []
        images = (part for part in result.content if isinstance(part, Image))
        content += [{"type": "content", "content": image_block(image)} for image in images]
        status = "failed" if result.is_error else "completed"
        self.change(result.tool_call_id, status=status, content=content, **fields)

    def start_delegate(self, event: events.AgentStarted) -> None:
        key, task = f"agent_{event.run_id}_{event.thread}", excerpt(event.task, _LIVE)
        self._delegates[event.thread] = (key, task)
        title = f"{chain(event.agents)}: {wording.one_line(task)}"
        card = {"toolCallId": key, "title": title, "kind": "think", "status": "in_progress"}
        self._editor.update("tool_call", **card, content=[text_content(task)])

    def delegate_says(self, thread: int, text: str, status: str = "in_progress") -> None:
        if found := self._delegates.get(thread):
            said = [text_content(part) for part in (found[1], excerpt(text, _SHOWN)) if part]
            self.change(found[0], status=status, content=said)

    def finish_delegate(self, event: events.AgentFinished) -> None:
        text = "\n\n".join(filter(None, [event.text, event.error]))
        self.delegate_says(event.thread, text, "failed" if event.error else "completed")
        self._delegates.pop(event.thread, None)

    def report(self, event: events.Reported, call: events.OwnCall) -> None:
        """An external agent's own call, whose id is only unique to that agent."""
        key = f"own_{event.run_id}_{event.thread}_{call.id}"
        self._editor.update(
            "tool_call_update" if key in self._reported else "tool_call",
            toolCallId=key,
            title=f"{chain(event.agents)}: {wording.own_call_line(call)}",
            kind=call.kind if call.kind in _KINDS.values() else "other",
            status=call.status,
            content=[text_content(fenced(text)) for text in (call.input, call.output) if text],
        )
        self._reported.add(key)

    def drop_all(self) -> None:
        """What a crashed or stopped run left open, now that a new one begins."""
        for key in (*self._open, *(key for key, _ in self._delegates.values())):
            self.change(key, status="failed")
        self._open, self._delegates, self._reported = {}, {}, set()

    def change(self, key: str, **fields: Any) -> None:
        self._editor.update("tool_call_update", toolCallId=key, **fields)


def image_block(image: Image) -> Json:
    return {"type": "image", "data": image.data, "mimeType": image.mime_type}

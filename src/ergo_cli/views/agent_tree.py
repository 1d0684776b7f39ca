"""The agents at work, and what each is doing now."""

import time
from dataclasses import dataclass, field

from rich.spinner import Spinner
from rich.text import Text

from ergo_agent.views import wording
from ergo_runtime import events


@dataclass
class _Node:
    name: str
    parent: int | None
    started: float = field(default_factory=time.monotonic)
    doing: str = "thinking"
    running: dict[str, str] = field(default_factory=dict)
    """A summary of each call that has started, by id."""
    output: str = ""


class AgentTree:
    def __init__(self) -> None:
        self._nodes: dict[int, _Node] = {}
        self._confined: set[str] = set()
        self._frames = Spinner("dots").frames

    def update(self, event: events.Event) -> None:
        if event.thread not in self._nodes:
            parent = event.parent_thread if isinstance(event, events.AgentStarted) else None
            self._nodes[event.thread] = _Node(wording.one_line("".join(event.agents[-1:])), parent)
        node = self._nodes[event.thread]
        match event:
            case events.TextDelta():
                node.doing = "writing"
            case events.ThinkingDelta() | events.MessageDelivered() | events.ApprovalDecided():
                node.doing = "thinking"
            case events.ToolStarted(call=call):
                node.running[call.id] = wording.call_summary(call)
                if event.confined:
                    self._confined.add(call.id)
            case events.ToolProgress(text=text):
                node.output = wording.one_line(text.rstrip().rpartition("\n")[2])
            case events.ToolFinished(result=result):
                node.running.pop(result.tool_call_id, None)
                node.doing, node.output = "thinking", ""
            case events.Reported(report=events.OwnCall() as own):
                node.running[own.id] = wording.own_call_line(own)
                if own.status in ("completed", "failed"):
                    del node.running[own.id]
            case events.ApprovalRequested():
                node.doing = "waiting for you"
            case events.RunStarted():
                node.name = wording.one_line(event.agents[-1])
            case events.RunResumed():
                for started in event.under_way:
                    self.update(started)
            case events.AgentFinished():
                del self._nodes[event.thread]

    def was_confined(self, call_id: str) -> bool:
        return call_id in self._confined

    def lines(self, parent: int | None = None, indent: str = "") -> list[Text]:
        now = time.monotonic()
        frame = self._frames[int(now * 12) % len(self._frames)]
        children = [(thread, node) for thread, node in self._nodes.items() if node.parent == parent]
        lines = []
        for number, (thread, node) in enumerate(children, 1):
            lead, below = ("└─ ", "   ") if number == len(children) else ("├─ ", "│  ")
            lead, below = ("", "") if parent is None else (lead, below)
            doing = ", ".join(node.running.values()) or node.doing
            lines.append(
                Text.assemble(
                    (indent + lead, "dim"),
                    (f"{frame} ", "cyan"),
                    (node.name, "bold"),
                    (f" {now - node.started:.0f}s ", "dim"),
                    doing,
                    (f"  {node.output}", "dim"),
                    no_wrap=True,
                    overflow="ellipsis",
                )
            )
            lines += self.lines(thread, indent + below)
        return lines

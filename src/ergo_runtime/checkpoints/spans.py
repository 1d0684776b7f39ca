"""Reading a log for the calls that are still to be undone, by run or by turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from ..messages import AssistantMessage, ToolCall
from ..sessions import entries

Scope = Literal["run", "turn"]


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    run: int
    turn: int
    """Each is the `seq` at which it began. A turn is the entry agent's, with all it delegates."""
    checkpoint: str | None
    command: str | None
    """Set for a shell command that no checkpoint covers."""


def standing_calls(log: Sequence[entries.EntryBase]) -> list[Call]:
    """In order of time, whatever the branch, since that is what the files followed."""
    calls: list[Call] = []
    commands: dict[tuple[int, str], ToolCall] = {}
    latest: dict[tuple[int, str], Call] = {}
    idle: set[str | None] = set()
    run = turn = 0
    for entry in log:
        match entry:
            case entries.RunStarted():
                run = turn = entry.seq
            case entries.MessageAdded(message=AssistantMessage() as reply):
                turn = turn if entry.thread else entry.seq
                for block in reply.content:
                    if isinstance(block, ToolCall) and block.name == "bash":
                        commands[entry.thread, block.id] = block
            case entries.ToolStarted(checkpoint=str()):
                calls.append(Call(entry.call_id, run, turn, entry.checkpoint, None))
                latest[entry.thread, entry.call_id] = calls[-1]
            case entries.ToolStarted() if entry.tier != "read_only":
                if shell := commands.get((entry.thread, entry.call_id)):
                    command = str(shell.arguments.get("command", ""))
                    calls.append(Call(entry.call_id, run, turn, None, command))
            case entries.FilesChanged(change=None):
                if call := latest.get((entry.thread, entry.call_id)):
                    idle.add(call.checkpoint)
            case entries.Undone():
                undone = set(entry.calls)
                calls = [call for call in calls if call.id not in undone]
    return [call for call in calls if call.checkpoint not in idle]


def latest_first(calls: list[Call], scope: Scope) -> list[list[Call]]:
    return [list(span) for _, span in groupby(calls, lambda call: getattr(call, scope))][::-1]

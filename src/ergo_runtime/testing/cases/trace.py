"""What a run did, gathered from its log as that is written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...messages import AssistantMessage, ToolCall, ToolResult, text_of
from ...resources.profile import Profile
from ...sessions import entries as log
from ...sessions.session import PROGRAM
from ...sessions.store import Lease, MemoryStore
from .matching import shown


@dataclass(slots=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    agent: str
    thread: int
    number: int
    """Among its agent's calls, from 1."""
    by_model: bool
    state: str = "not run"
    """Or else ran, failed, denied, waiting or proposed."""
    result: str | None = None
    error: str | None = None

    def __str__(self) -> str:
        said = self.error or self.result
        outcome = f"{self.state}: {shown(said)}" if said else self.state
        return f"{self.agent} called {self.tool} {shown(self.arguments)}, {outcome}"


@dataclass(slots=True)
class Conversation:
    place: str
    """Its position in the tree, which doesn't depend on which agent was the quicker."""
    profile: Profile
    by: str
    task: str
    status: str = "paused"
    text: str | None = None
    calls: list[Call] = field(default_factory=list)

    @property
    def agent(self) -> str:
        return self.profile.name

    def __str__(self) -> str:
        return f"{self.by} gave {self.agent} {shown(self.task)}, {self.status}: {shown(self.text)}"


class Trace(MemoryStore):
    """`portable` takes this machine out of a JSON value."""

    def __init__(self, portable: Callable[[Any], Any]) -> None:
        super().__init__()
        self.spec: log.RunSpec
        self.threads: dict[int, Conversation] = {}
        self.cut_short = False
        """The case has ended the run, so what the log says from here on is only tidying up."""
        self._portable = portable
        self._calls: dict[str, Call] = {}

    @property
    def conversations(self) -> list[Conversation]:
        return sorted(self.threads.values(), key=lambda conversation: conversation.place)

    @property
    def calls(self) -> Iterator[Call]:
        return (call for conversation in self.conversations for call in conversation.calls)

    async def append(
        self, entries: Sequence[log.EntryBase], expected_seq: int, lease: Lease
    ) -> None:
        await super().append(entries, expected_seq, lease)
        for entry in entries:
            if not self.cut_short or isinstance(entry, log.AgentStarted):
                self._note(entry)

    def _note(self, entry: log.EntryBase) -> None:
        match entry:
            case log.RunStarted(spec=log.RunSpec() as spec):
                self.spec, profile = spec, spec.team.members[spec.team.entry].profile
                task = self._portable(text_of(entry.prompt))
                self.threads[0] = Conversation(profile.name, profile, "", task)
            case log.AgentStarted():
                parent, call = self.threads[entry.thread], self._calls.get(entry.call_id)
                profile = self.spec.team.members[entry.member].profile
                place = f"{parent.place} > {profile.name} [{call and call.number}.{entry.job}]"
                task = self._portable(text_of(entry.task))
                self.threads[entry.seq] = Conversation(place, profile, parent.agent, task)
            case log.AgentFinished(outcome=outcome):
                thread = self.threads[entry.thread]
                thread.status, thread.text = outcome.status, self._portable(outcome.text)
            case log.MessageAdded(message=AssistantMessage() as reply):
                for block in reply.content:
                    if isinstance(block, ToolCall):
                        self._add_call(block, entry.thread, reply.model != PROGRAM)
            case log.MessageAdded(message=ToolResult() as result):
                self._add_result(self._calls[result.tool_call_id], result)
            case log.ToolStarted() | log.ApprovalDecided(in_call=True):
                self._calls[entry.call_id].state = "ran"
            case log.ApprovalRequested():
                self._calls[entry.call_id].state = "waiting"
            case log.Proposed():
                self._calls[entry.call_id].state = "proposed"

    def _add_call(self, made: ToolCall, thread: int, by_model: bool) -> None:
        own, arguments = self.threads[thread], self._portable(made.arguments)
        call = Call(made.name, arguments, own.agent, thread, len(own.calls) + 1, by_model)
        own.calls.append(call)
        self._calls[made.id] = call

    def _add_result(self, call: Call, result: ToolResult) -> None:
        if result.is_error:
            call.error = self._portable(result.text)
            call.state = "denied" if (result.details or {}).get("withheld") else "failed"
        else:
            call.result = self._portable(result.text)

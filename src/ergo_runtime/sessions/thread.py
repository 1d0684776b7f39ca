"""One agent's conversation, as the log's entries add up to it."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ..events import OwnCall, Question
from ..messages import AssistantMessage, Image, Message, Text, ToolCall, ToolResult, UserMessage
from ..status import Outcome
from .entries import AgentStarted, ApprovalDecided, ApprovalRequested, Linked, ToolStarted

_LONGEST_CYCLE = 3


class OpenCall(Struct):
    """A call in the latest reply."""

    call: ToolCall
    request: ApprovalRequested | None = None
    decision: ApprovalDecided | None = None
    started: ToolStarted | None = None
    result: ToolResult | None = None
    result_seq: int = 0
    suspended: bool = False
    """It stopped at a question, before any effect, and may be started again."""
    answers: tuple[tuple[Question, ApprovalDecided], ...] = ()
    """In the order of asking."""
    approved_files: dict[str, str] | None = None
    """The digests that its approval rests on. Only this reply's own writes move them on."""
    children: dict[int | str, "Thread"] | None = None

    def failure(self, text: str, **details: object) -> ToolResult:
        call = self.call
        return ToolResult(call.id, call.name, [Text(text)], True, call.provider_id, details or None)

    def abandoned(self, partial_output: str = "") -> ToolResult:
        if not self.started or self.suspended:
            return self.failure("Not started: the run ended before this call.")
        output = f" Its output until then:\n{partial_output}" if partial_output else ""
        return self.failure(
            f"Interrupted: the run ended during this call, which may have had some effect.{output}"
        )


class Thread(Struct):
    id: int
    member: int = 0
    agents: tuple[str, ...] = ()
    head: str | None = None
    """The id of its latest entry."""
    messages: list[Message] = field(default_factory=list)
    """Always valid for a request, once `calls` is empty: one result for each call, in order."""
    seqs: list[int] = field(default_factory=list)
    """For each message, the entry that it came from; 0 for a result that we made up."""
    stale: int = 0
    """This many leading messages hold token counts of a conversation that has since changed."""
    calls: dict[str, OpenCall] = field(default_factory=dict)
    provider_ids: set[str] = field(default_factory=set)
    seen_files: dict[str, str] = field(default_factory=dict)
    saved_outputs: set[str] = field(default_factory=set)
    """Files in which tools left the rest of their output."""
    asked: list[UserMessage] = field(default_factory=list)
    """The prompt or task that it is working on, and what the user has sent since."""
    todos: list[dict[str, Any]] = field(default_factory=list)
    link: Linked | None = None
    """For an external agent, as are the next two."""
    commands: dict[str, str] = field(default_factory=dict)
    own_calls: dict[str, OwnCall] = field(default_factory=dict)
    outcome: Outcome | None = None
    start: AgentStarted | None = None
    """None for the entry agent."""
    turns: int = 0
    repairs: int = 0
    last_words: str = ""
    repeats: int = 0
    """How often the latest turn, or short cycle of turns, has come round with the same results."""
    _recent: list[object] = field(default_factory=list)
    _streaks: list[int] = field(default_factory=lambda: [0] * _LONGEST_CYCLE)
    _notes: list[tuple[str, int]] = field(default_factory=list)
    _unanswered: int = 0

    @property
    def name(self) -> str:
        """Empty in an imported session, until it has had a run."""
        return self.agents[-1] if self.agents else ""

    def begin_run(self, member: int, agents: tuple[str, ...]) -> None:
        self.close_calls()
        self.member, self.agents = member, agents
        self.last_words, self.own_calls = "", {}
        self.renew()

    def renew(self) -> None:
        """The user has said to go on, so the guards against running away count afresh."""
        self.turns = self.repairs = self.repeats = 0
        self._recent, self._streaks = [], [0] * _LONGEST_CYCLE

    def add(self, message: Message, seq: int) -> None:
        if isinstance(message, ToolResult):
            self._add_result(message, seq)
            return
        self.close_calls()
        self.messages.append(message)
        self.seqs.append(seq)
        if isinstance(message, AssistantMessage):
            self.turns += 1
            self.last_words = message.text.strip() or self.last_words
            for block in message.content:
                if isinstance(block, ToolCall):
                    self.calls[block.id] = OpenCall(block)
                    if block.provider_id:
                        self.provider_ids.add(block.provider_id)
            self._unanswered = len(self.calls)

    def tell(self, text: str, seq: int) -> None:
        """Add a note for the model, but never between a call and its result."""
        if self.calls:
            self._notes.append((text, seq))
        else:
            self.add(UserMessage([Text(text)]), seq)

    def close_calls(self) -> None:
        """Move the results into `messages`. A call that a crash left without one is given one."""
        if self.calls:
            for slot in self.calls.values():
                self.messages.append(slot.result or slot.abandoned())
                self.seqs.append(slot.result_seq)
            self.calls = {}
            while self._notes:
                self.tell(*self._notes.pop(0))

    def compact(self, summary: str, first_kept: int | None, seq: int) -> None:
        self.close_calls()
        cut = self.seqs.index(first_kept) if first_kept in self.seqs else len(self.seqs)
        while cut < len(self.messages) and isinstance(self.messages[cut], ToolResult):
            cut += 1
        self.messages[:cut], self.seqs[:cut] = [UserMessage([Text(summary)])], [seq]
        self.stale = len(self.messages)

    def edit(self, target: int, content: list[Text | Image] | None) -> None:
        """Keeps each call with its result, whatever is asked."""
        self.close_calls()
        if target not in self.seqs:
            return
        start = self.seqs.index(target)
        message, end = self.messages[start], start + 1
        if isinstance(message, ToolResult):
            self.messages[start] = replace(message, content=content or [Text("(left out)")])
        else:
            while end < len(self.messages) and isinstance(self.messages[end], ToolResult):
                end += 1
            kept = [] if content is None else [replace(message, content=content)]
            self.messages[start:end], self.seqs[start:end] = kept, [target] * len(kept)
        self.stale = len(self.messages)

    def _add_result(self, result: ToolResult, seq: int) -> None:
        slot = self.calls.get(result.tool_call_id)
        if slot is None or slot.result:  # a stray result would spoil every later request
            return
        slot.result, slot.result_seq = result, seq
        if result.details:
            self._note_details(result.details)
        self._unanswered -= 1
        if not self._unanswered:
            self._count_repeats()
            self.close_calls()

    def _note_details(self, details: dict[str, Any]) -> None:
        """These facts outlast the messages that a compaction drops."""
        if seen := details.get("seen"):
            self.seen_files.update(seen)
            for other in self.calls.values() if "diff" in details else ():
                if other.approved_files:
                    other.approved_files = other.approved_files | seen
        if saved := details.get("saved"):
            self.saved_outputs.add(saved)
        self.todos = details.get("todos", self.todos)

    def _count_repeats(self) -> None:
        turn = [
            (slot.call.name, slot.call.arguments, slot.result and slot.result.content)
            for slot in self.calls.values()
        ]
        self.repeats = 1
        for index, earlier in enumerate(self._recent):
            self._streaks[index] = self._streaks[index] + 1 if turn == earlier else 0
            self.repeats = max(self.repeats, self._streaks[index] // (index + 1) + 1)
        self._recent = [turn, *self._recent[: _LONGEST_CYCLE - 1]]

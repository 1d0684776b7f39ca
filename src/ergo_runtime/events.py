"""What a run tells its consumers. Every front end renders this one stream.

An event with a `seq` comes from the log entry of that number. The others are transient.
"""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct

from .errors import InputError, RunFailed, Throttled
from .messages import AssistantMessage, ToolCall, ToolResult, Usage
from .permissions.policy import Tier
from .spend import Spend
from .status import EXIT_CODES, Limit, Status


class Question(Struct, frozen=True, omit_defaults=True):
    """What a tool asks a human."""

    prompt: str
    schema: dict[str, Any]
    """The JSON Schema that an answer must fit."""
    problem: str = ""
    """Why the last answer to it was not taken, if it is asked again."""


class Approval(Struct, rename="camel", frozen=True):
    """A call that waits for a human: to be let run or, if it has a `question`, for an answer."""

    id: str
    session_id: str
    tool: str
    arguments: dict[str, Any]
    agents: tuple[str, ...]
    """The chain from the entry agent to the caller."""
    tier: Tier
    reason: str
    diff: str | None = None
    rules: tuple[str, ...] = ()
    """The allow rules that an answer of "always" adds. Empty if there is no safe one."""
    question: Question | None = None


class Proposal(Struct, rename="camel", frozen=True):
    """A call that was not run, for the host to apply or drop."""

    id: str
    session_id: str
    tool: str
    arguments: dict[str, Any]
    """As JSON values. They fit the tool's signature."""
    agents: tuple[str, ...]
    tier: Tier
    reason: str
    diff: str | None = None

    def arguments_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The arguments as that tool would get them: dataclasses, enums, paths and so on."""
        from .tools.contract import Tool

        tool = Tool.of(function)
        if tool.name != self.tool:
            raise InputError(f"This proposal is for {self.tool}, not {tool.name}.")
        return tool.signature.parse(self.arguments)


class Decision(Struct, frozen=True):
    """A human's answer to an `Approval`."""

    approved: bool
    reason: str = ""
    """Shown to the model with a denial."""
    always: bool = False
    """Also allow the request's `rules`, for the rest of the run."""
    answer: Any = None
    """To a question, as JSON values."""
    by: str = ""
    """Who decided, for the log."""


class OwnCall(Struct, frozen=True, tag="tool_call"):
    """A call that an external agent makes in its own process, where no gate sees it."""

    id: str
    title: str
    kind: str
    status: str
    """`pending`, `in_progress`, `completed` or `failed`."""
    input: str = ""
    output: str = ""


class PlanStep(Struct, frozen=True):
    text: str
    status: str
    """`pending`, `in_progress` or `completed`."""
    priority: str
    """`high`, `medium` or `low`."""


class Plan(Struct, frozen=True, tag="plan"):
    steps: list[PlanStep]


class Commands(Struct, frozen=True, tag="commands"):
    """An external agent's slash commands, each with its description."""

    commands: dict[str, str]


Report = OwnCall | Plan | Commands


class _Event(Struct, rename="camel"):
    run_id: str
    agents: tuple[str, ...]
    """The chain from the entry agent to the one that this event is about."""
    thread: int
    """Tells apart agents that have the same chain. The entry agent is 0."""


class RunStarted(_Event, tag="run_started"):
    seq: int
    session_id: str
    model: str
    prompt: str


class AgentStarted(_Event, tag="agent_started"):
    seq: int
    parent_thread: int
    task: str
    step: str | None = None
    """Its key in the graph or program that started it."""


class RunResumed(_Event, tag="run_resumed"):
    seq: int
    session_id: str
    model: str
    under_way: tuple[AgentStarted, ...] = ()
    """The delegates that had started and not finished, each after its caller."""
    open_calls: tuple[ToolCall, ...] = ()


class AgentFinished(_Event, tag="agent_finished"):
    seq: int
    status: Status
    text: str
    error: str | None


class TextDelta(_Event, tag="text_delta", gc=False):
    attempt: int
    text: str


class ThinkingDelta(_Event, tag="thinking_delta", gc=False):
    attempt: int
    text: str


class AttemptFailed(_Event, tag="attempt_failed"):
    """Discard the deltas of this attempt."""

    attempt: int
    error: str
    retry_in: float | None
    """Seconds until the next attempt, if there is one."""


class ModelChanged(_Event, tag="model_changed"):
    """The run falls back on the next model in its list."""

    seq: int
    unavailable: str
    model: str
    reason: str


class Replied(_Event, tag="replied"):
    """The model's finished message, which replaces its deltas."""

    seq: int
    message: AssistantMessage


class MessageDelivered(_Event, tag="message_delivered"):
    """A message that was sent during the run has reached the entry agent."""

    seq: int
    message_id: str
    text: str


class Compacted(_Event, tag="compacted"):
    seq: int
    summary: str
    tokens_before: int


class ToolStarted(_Event, tag="tool_started"):
    seq: int
    call: ToolCall
    confined: bool = False
    """It runs in the sandbox."""


class ToolProgress(_Event, tag="tool_progress"):
    call_id: str
    text: str


class ToolFinished(_Event, tag="tool_finished"):
    """A call that was invalid or withheld finishes without having started."""

    seq: int
    result: ToolResult


class ApprovalRequested(_Event, tag="approval_requested"):
    seq: int
    approval: Approval


class ApprovalDecided(_Event, tag="approval_decided"):
    seq: int
    approval_id: str
    approved: bool
    rules: tuple[str, ...] = ()
    """Allowed from here on."""
    by: str = ""


class Proposed(_Event, tag="proposed"):
    seq: int
    proposal: Proposal


class Reported(_Event, tag="reported"):
    """What an external agent says of itself. It replaces the last report of the same thing."""

    seq: int
    report: Report


class Notice(_Event, tag="notice"):
    text: str


class Result(_Event, tag="result"):
    """The last event of a run, and what awaiting it gives."""

    seq: int
    session_id: str
    status: Status
    text: str
    error: str | None
    error_code: str | None
    """`budget`, `context-overflow` or `request-too-large`, for a host that can mend that."""
    usage: Usage | None
    """Over the whole tree. None if any reply came without its count."""
    cost: float | None
    """US dollars. None if any part of it is unknown."""
    spend: list[Spend]
    """The same, for each agent and model."""
    approvals: list[Approval]
    retry_at: datetime | None
    """When to resume a run that was throttled."""
    unread: tuple[str, ...] = ()
    """Messages still in the inbox. They are delivered when the session next runs."""
    output: Any = None
    """The typed answer as JSON values, if the run has a shape and completed."""
    proposals: tuple[Proposal, ...] = ()
    """Only a run that completed has any."""
    limit: Limit | None = None
    """What ran out, if that stopped the run."""

    def raise_for_status(self) -> None:
        """Raises `Throttled` or `RunFailed`, unless the run completed or waits for a human."""
        if self.retry_at:
            raise Throttled(self.error or "", self.retry_at)
        if self.status not in ("completed", "paused"):
            raise RunFailed(self.error or self.status, code=self.error_code or "")

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]


Event = (
    RunStarted
    | RunResumed
    | AgentStarted
    | AgentFinished
    | TextDelta
    | ThinkingDelta
    | AttemptFailed
    | ModelChanged
    | Replied
    | MessageDelivered
    | Compacted
    | ToolStarted
    | ToolProgress
    | ToolFinished
    | ApprovalRequested
    | ApprovalDecided
    | Proposed
    | Reported
    | Notice
    | Result
)
"""All that a run emits. The classes are in `ergo_runtime.events`."""

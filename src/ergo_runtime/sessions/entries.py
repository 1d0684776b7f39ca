"""The session log's format: a header line, then one entry a line.

One log holds a whole agent tree. Each delegate is a thread, linked to the call that started it.
An entry follows the one before it, except that `Branched` follows the one that it names.
"""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import field

from ..budget import Budget
from ..events import Question, Report
from ..messages import FrozenRecord, Image, Message, Record, Text, Usage, UserMessage
from ..options import Options
from ..permissions.policy import Mode, Policy, Tier
from ..resources.skills import Skill
from ..resources.team import Team
from ..status import Outcome

FORMAT_VERSION = 1


def now() -> datetime:
    return datetime.now(UTC)


class Header(Record, tag="session", omit_defaults=False, kw_only=True):
    format: Literal["ergo"]
    version: int
    id: str
    timestamp: datetime = field(default_factory=now)
    cwd: str
    parent: str | None = None
    """The session that this one was copied from."""
    aside: bool = False
    """Code made it in passing, so it is never its folder's latest."""
    imported: int = 0
    """This many leading entries came from an untrusted file: they are history, and no more."""
    foreign: dict[str, Any] | None = None
    """What an import brought, to be given back by an export."""


class Opening(FrozenRecord, frozen=True):
    """The one call that a run makes in place of asking a model: a graph, say."""

    tool: str
    arguments: dict[str, Any]
    builtin: bool = False
    proposal: int = 0
    """The `seq` of the proposal that it applies."""


class RunSpec(FrozenRecord, frozen=True, kw_only=True):
    """All that another process needs to go on with a run, except keys."""

    team: Team
    model: str
    fallbacks: tuple[str, ...] = ()
    base_url: str | None = None
    cwd: str
    policy: Policy
    options: Options
    budget: Budget = Budget()
    plan: bool = False
    """Nothing changes until the user has accepted a plan."""
    roots: tuple[str, ...]
    context: str = ""
    """Project instructions for the system prompt."""
    skills: tuple[Skill, ...] = ()
    output_schema: dict[str, Any] | None = None
    opening: Opening | None = None
    own_memory: bool = False
    """The host keeps what a program's agents share."""
    cache_key: str = ""
    origin: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """The host's own notes on where the roots and the tools came from."""
    extensions: tuple[str, ...] = ()
    """By name. It can't go on without them."""

    @property
    def agent(self) -> str:
        return self.team.members[self.team.entry].profile.name


class EntryBase(Record, kw_only=True):
    """The journal fills these in. On its own it stands for an entry of a type we don't know."""

    seq: int = 0
    """Counts from 1 over the whole log."""
    id: str = ""
    parent_id: str | None = None
    timestamp: datetime | None = None
    thread: int = 0
    """0 for the entry agent, else the `seq` of the `agent_started` that began the thread."""
    foreign: dict[str, Any] | None = None
    """What an import brought, to be given back by an export."""


class RunStarted(EntryBase, tag="run_started"):
    run_id: str
    spec: RunSpec | None
    """None if it is the same as the run's before."""
    prompt: UserMessage


class StatusChanged(EntryBase, tag="run_status"):
    outcome: Outcome
    budget: Budget | None = None
    """The one that a resumed run has from here on."""


class MessageAdded(EntryBase, tag="message"):
    message: Message
    posted: str | None = None
    """Its id in the inbox, if it came from there."""
    estimate: int = 0
    """The tokens of a reply that came without its count."""
    repair: bool = False
    """It asks again for an answer that didn't have its shape."""


class Spent(EntryBase, tag="usage"):
    """A request that added no reply: a summary, or one that was broken off."""

    model: str
    usage: Usage | None
    cost: float | None
    estimate: int = 0


class Compacted(EntryBase, tag="compaction"):
    """The summary takes the place of the thread's earlier messages."""

    summary: str
    first_kept: int | None
    """The `seq` of the first message that stays, which is never a tool's result."""
    tokens_before: int


class ContextEdited(EntryBase, tag="context_edit"):
    """Changes what the model sees of an earlier message."""

    target: int
    content: list[Text | Image] | None
    """None leaves the message out."""


class Branched(EntryBase, tag="branch"):
    """The conversation goes on from entry `to`, or from nothing if that is 0.

    A run that was under way there is over, and its approvals are void.
    """

    to: int
    summary: str = ""
    """Of the branch that was left."""


class Named(EntryBase, tag="session_info"):
    """Holds for every branch."""

    name: str


class Foreign(EntryBase, tag="foreign"):
    """An imported entry that means nothing to us, but for what it tells the model."""

    note: str = ""


class ModelChanged(EntryBase, tag="model_change"):
    """The whole tree passes over the unavailable model until the run ends or is resumed."""

    unavailable: str
    model: str
    reason: str


class ModeChanged(EntryBase, tag="mode_change"):
    """For the rest of the run, which is never looser than it began."""

    mode: Mode


class Seat(FrozenRecord, frozen=True):
    """An agent's place on a message bus. Code gives it, so no model can send as another."""

    name: str
    table: tuple[str, ...]
    outbox: str
    """The kind of note that holds what it sends."""


class AgentStarted(EntryBase, tag="agent_started"):
    """Written in the caller's thread."""

    call_id: str
    job: int | str
    member: int
    task: UserMessage
    output_schema: dict[str, Any] | None = None
    tools: tuple[str, ...] = ()
    """The runtime's own, which a graph gives its nodes."""
    seat: Seat | None = None
    instructions: str | None = None
    """If the run's spec has only their digest."""


class AgentFinished(EntryBase, tag="agent_finished"):
    outcome: Outcome


class ToolStarted(EntryBase, tag="tool_started"):
    """Comes before the call runs, and uses up its approval."""

    call_id: str
    tier: Tier
    confined: bool = False
    checkpoint: str | None = None
    """Names the state of the files before the call."""


class FilesChanged(EntryBase, tag="files_changed"):
    """Closes a call's checkpoint."""

    call_id: str
    change: str | None


class Undone(EntryBase, tag="undone"):
    calls: tuple[str, ...]
    paths: tuple[str, ...]


class ApprovalRequested(EntryBase, tag="approval_requested"):
    call_id: str
    tier: Tier
    reason: str
    target: str | None = None
    diff: str | None = None
    seen: dict[str, str] | None = None
    rules: tuple[str, ...] = ()
    question: Question | None = None
    """Set if the call has started and asks this, having had no effect yet."""
    live: bool = False
    """The call may have had an effect after all, so the question can't wait out a pause."""


class Proposed(EntryBase, tag="proposed"):
    """A call that was handed to the host, not run."""

    call_id: str
    tier: Tier
    reason: str
    target: str | None = None
    diff: str | None = None
    seen: dict[str, str] | None = None


class Dropped(EntryBase, tag="dropped"):
    proposal: int
    """Its `seq`."""


class Noted(EntryBase, tag="note"):
    """State that a tool or an extension keeps for the run."""

    kind: str
    data: Any


class Reported(EntryBase, tag="reported"):
    report: Report


class Linked(EntryBase, tag="linked"):
    """The external agent's own session behind this thread. Comes before and after each prompt."""

    agent: str
    """The path of its profile."""
    session: str
    root: str
    owner: str
    """Our session's id, so that a copy doesn't share the agent's."""
    run: str = ""
    """The run in which a prompt is still unanswered."""
    asked: int = 0
    """The entry after which the work on that prompt begins."""
    told: int = 0
    """The agent's session has the conversation up to this entry."""
    tokens: Usage | None = None
    cost: float = 0
    """Like `tokens`, as the agent has reported it for its whole session."""


class ApprovalDecided(EntryBase, tag="approval_decided"):
    call_id: str
    request: int
    """The `seq` of the request."""
    approved: bool
    reason: str = ""
    rules: tuple[str, ...] = ()
    """Allowed for the rest of the run."""
    answer: Any = None
    in_call: bool = False
    """The call that asked was still waiting, and goes on from here."""
    by: str = ""


KnownEntry = (
    RunStarted
    | StatusChanged
    | MessageAdded
    | Spent
    | Compacted
    | ContextEdited
    | Branched
    | Named
    | Foreign
    | ModelChanged
    | ModeChanged
    | AgentStarted
    | AgentFinished
    | ToolStarted
    | FilesChanged
    | Undone
    | ApprovalRequested
    | ApprovalDecided
    | Proposed
    | Dropped
    | Noted
    | Reported
    | Linked
)


UPKEEP = (Named, Dropped)
"""Entries that don't make a session the latest."""


def branch(log: list[EntryBase], head: int) -> list[EntryBase]:
    """The entries that lead to the one numbered `head`, and that one."""
    path = []
    while head:
        entry = log[head - 1]
        path.append(entry)
        if type(entry) is not Branched:
            head -= 1
        elif 0 <= entry.to < head:
            head = entry.to
        else:
            raise LookupError(entry.to)
    return path[::-1]

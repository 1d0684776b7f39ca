"""A run as the service stores it, and as it shows it."""

from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from ergo_runtime.budget import Budget
from ergo_runtime.events import Approval, Proposal, Result
from ergo_runtime.messages import FrozenRecord, Part, Usage
from ergo_runtime.permissions.policy import Policy
from ergo_runtime.providers.model import ThinkingLevel
from ergo_runtime.spend import Spend
from ergo_runtime.status import Limit, Status

RunStatus = Status | Literal["queued", "throttled"]
WORKING = ("queued", "running")
UNDER_WAY = (*WORKING, "throttled")
"""Any other run is at rest: it has ended, or waits for a human."""
ACTIVE = (*WORKING, "paused", "throttled")
"""The session's later runs wait for a run in one of these states."""
Kind = Literal["agent", "graph", "model", "proposal", "compaction"]


class Job(FrozenRecord, frozen=True, kw_only=True):
    """All that a worker needs to start a run. It is already within the server's ceiling."""

    kind: Kind = "agent"
    target: str
    """The agent's or graph's name, or the proposal's id. A compaction has none."""
    prompt: str
    literal: bool = False
    attachments: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    """Files that came inside the request."""
    model: str | None = None
    base_url: str | None = None
    thinking: ThinkingLevel | None = None
    policy: Policy
    budget: Budget
    plan: bool = False
    output_schema: dict[str, Any] | None = None
    after: int | None = None
    """The run begins a new branch, after this entry."""


class Shown(Struct, rename="camel", kw_only=True):
    """Anything that the API sends: every field is always there."""


class Ending(Shown, kw_only=True):
    """Where a run has got to, once it is not running."""

    text: str = ""
    output: Any = None
    error: str | None = None
    error_code: str | None = None
    limit: Limit | None = None
    retry_at: datetime | None = None
    usage: Usage | None = None
    cost: float | None = None
    spend: list[Spend] = []
    approvals: list[Approval] = []
    proposals: tuple[Proposal, ...] = ()

    @staticmethod
    def of(result: Result) -> "Ending":
        return Ending(**{name: getattr(result, name) for name in Ending.__struct_fields__})


class RunInfo(Ending, kw_only=True):
    """One prompt, and all the work that follows from it."""

    id: str
    session_id: str
    caller: str
    agent: str
    status: RunStatus
    title: str
    """The start of the prompt."""
    metadata: dict[str, str]
    created_at: datetime
    updated_at: datetime
    first_seq: int | None
    """Of its first event in the session. None until it has started."""


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

"""What the agents of one run share."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from ..budget import Budget
from ..events import Approval, Decision
from ..permissions.policy import Policy
from ..permissions.workspace import Workspace
from ..providers.model import ToolSpec
from ..sessions.entries import RunSpec, now
from ..sessions.journal import Journal
from ..status import Limit, Outcome
from ..text import REDACTED, json_text, well_formed
from ..tools.contract import Tool
from ..tools.environment import child_environment
from .routing import Router

if TYPE_CHECKING:
    from ..checkpoints import Checkpoints
    from ..extensions.hosting import Extensions, Hook
    from ..integrations.acp.config import ExternalAgent
    from ..patterns.graph.sharing import Memory
    from ..tools.source import ToolSource

Approver = Callable[[Approval], Awaitable[Decision | None]]
"""Asked about each call that needs a human. None leaves the request open, and the run pauses."""


class Paused(BaseException):
    """The log ends in an open question, or a request that must wait. Unwinds every caller above.

    Like a cancellation, it must get past a tool's `except Exception`.
    """


class Aborted(BaseException):
    """Fails the whole run, from any depth."""

    def __init__(self, cause: str, code: str) -> None:
        self.cause, self.code = cause, code


class Tree(Struct, eq=False):
    spec: RunSpec
    journal: Journal
    workspace: Workspace
    host_tools: Mapping[str, Tool]
    source: Callable[[], "ToolSource | None"]
    """The host may get its first one while the run is under way."""
    router: Router
    env: Mapping[str, str]
    keys: Sequence[str]
    approver: Approver | None
    request_slots: asyncio.Semaphore
    cancelled: asyncio.Event
    budget: Budget
    checkpoints: "Checkpoints | None"
    deps: Any
    memory: "Memory | None" = None
    extensions: "Extensions | None" = None
    external_agents: Mapping[str, "ExternalAgent"] = field(default_factory=dict)
    """By the paths of their profiles."""
    lent_keys: set[str] = field(default_factory=set)
    """Those that external agents were given."""
    child_env: Mapping[str, str] = field(default_factory=dict)
    """For child processes: it holds no keys."""
    faulty_watchers: set[str] = field(default_factory=set)
    told: set[str] = field(default_factory=set)
    """The notices that a run gives only once."""
    routed: set[int] = field(default_factory=set)
    """The members whose models are known to be usable."""
    briefings: dict[object, tuple[str, list[ToolSpec]]] = field(default_factory=dict)
    """System prompts and tools that a member's next thread can take over."""
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    deciding: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from a look at the log to the entry that rests on it."""
    partial_outputs: dict[str, str] = field(default_factory=dict)
    attempts: int = 0
    turns_under_way: int = 0
    halt: Outcome | None = None
    """Why the run stops for now, with each agent left where it has got to."""
    suspended: bool = False

    def __post_init__(self) -> None:
        self.child_env = child_environment(self.env, self.spec.options.pass_env)

    @property
    def policy(self) -> Policy:
        """The run's, as the user has changed it since."""
        session, policy = self.journal.session, self.spec.policy
        if session.planning:
            return replace(policy, mode="plan")
        allow = () if policy.mode == "propose" else (*policy.allow, *session.allowed)
        return replace(policy, mode=session.mode, allow=allow)

    @property
    def secrets(self) -> Sequence[str]:
        source = self.source()
        return [*self.keys, *self.lent_keys, *(source.secrets if source else ())]

    def hooks(self, name: str) -> "Sequence[Hook]":
        return self.extensions.hooks[name] if self.extensions else ()

    def can_confine(self) -> bool:
        if self.checkpoints is None:
            return False
        from ..permissions.sandbox import available

        return available(self.env)

    def seconds_left(self) -> float | None:
        if self.budget.seconds is None:
            return None
        meter = self.journal.session.meter
        left = self.budget.seconds - meter.seconds
        if self.asking.locked():
            return max(left, 0.05)
        return left - (now() - (meter.clock or now())).total_seconds()

    def out_of_time(self) -> Paused | None:
        if (left := self.seconds_left()) is None or left > 0:
            return None
        return self.out_of_budget(
            "seconds", f"The run has used its budget of {self.budget.seconds:g} seconds."
        )

    def out_of_budget(self, limit: Limit, cause: str) -> Paused:
        self.halt = Outcome("stopped", error=cause, code="budget", limit=limit)
        return Paused()

    def stop_if_suspended(self) -> None:
        if self.suspended:
            cause = "The run was suspended."
            self.halt = self.halt or Outcome("stopped", "", cause, now(), "suspended")
            raise Paused

    def stop_if_cancelled(self) -> None:
        """Before each step: steps that never wait would outrun the task's own cancellation."""
        if self.cancelled.is_set():
            raise asyncio.CancelledError

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, REDACTED)
        return well_formed(text)

    def scrub_json(self, value: object) -> Any:
        """A copy as JSON values. Blanking the encoded text could break a number or an escape."""

        def blanked(part: Any) -> Any:
            if isinstance(part, dict):
                return {self.scrub(key): blanked(inner) for key, inner in part.items()}
            if isinstance(part, list):
                return list(map(blanked, part))
            if isinstance(part, str):
                return self.scrub(part)
            return REDACTED if type(part) is int and str(part) in self.secrets else part

        copy = json.loads(text := json_text(value))
        return blanked(copy) if any(json_text(s)[1:-1] in text for s in self.secrets) else copy

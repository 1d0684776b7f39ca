"""What the agents of one run share, and what each of them works with."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from .budget import Budget
from .errors import InputError, did_you_mean
from .events import Approval, Decision
from .integrations import how_to_enable
from .permissions.gate import Gate
from .permissions.policy import Policy
from .permissions.workspace import Workspace
from .providers.model import Request, ToolSpec
from .resources.harness import system_prompt
from .resources.profile import Profile
from .routing import Router
from .sessions.entries import RunSpec, now
from .sessions.journal import Journal
from .sessions.session import PLAN_TOOL
from .sessions.thread import Thread
from .shapes import Shape
from .status import Outcome
from .text import well_formed
from .tokens import Gauge
from .tools.builtin import BUILTIN_NAMES, builtin
from .tools.contract import Tool
from .tools.environment import child_environment

if TYPE_CHECKING:
    from .checkpoints import Checkpoints
    from .extensions_hosting import Extensions, Hook

MAX_ROSTER_CHARACTERS = 32_000
_SHORTEST_DESCRIPTION = 80
_BOOKKEEPING = ("questionnaire", "subagent", "todo")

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


@dataclass(slots=True)
class Tree:
    spec: RunSpec
    journal: Journal
    workspace: Workspace
    host_tools: Mapping[str, Tool]
    router: Router
    env: Mapping[str, str]
    secrets: Sequence[str]
    approver: Approver | None
    request_slots: asyncio.Semaphore
    cancelled: asyncio.Event
    budget: Budget
    checkpoints: "Checkpoints | None"
    deps: Any
    extensions: "Extensions | None" = None
    faulty_watchers: set[str] = field(default_factory=set)
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    deciding: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from a look at the log to the entry that rests on it."""
    partial_outputs: dict[str, str] = field(default_factory=dict)
    attempts: int = 0
    turns_under_way: int = 0
    halt: Outcome | None = None
    """Why the run stops for now, with each agent left where it has got to."""

    @property
    def policy(self) -> Policy:
        """The run's, as the user has changed it since."""
        session, policy = self.journal.session, self.spec.policy
        if session.planning:
            return replace(policy, mode="plan")
        if policy.mode == "propose":
            return replace(policy, allow=())
        return replace(policy, allow=(*policy.allow, *session.allowed))

    def hooks(self, name: str) -> "Sequence[Hook]":
        return self.extensions.hooks[name] if self.extensions else ()

    def can_confine(self) -> bool:
        from .permissions.sandbox import available

        return self.checkpoints is not None and available(self.env)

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
            f"The run has used its budget of {self.budget.seconds:g} seconds."
        )

    def out_of_budget(self, cause: str) -> Paused:
        self.halt = Outcome("stopped", error=cause, code="budget")
        return Paused()

    def stop_if_cancelled(self) -> None:
        """Before each step: steps that never wait would outrun the task's own cancellation."""
        if self.cancelled.is_set():
            raise asyncio.CancelledError

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted key]")
        return well_formed(text)

    def only_reads(self, place: int) -> bool:
        """Whether this agent and all below it can overlap other calls without changing a result."""
        member = self.spec.team.members[place]
        tools = offered_tools(member.profile, self.host_tools).values()
        harmless = all(tool.concurrent or tool.name in _BOOKKEEPING for tool in tools)
        return harmless and all(map(self.only_reads, member.delegates.values()))


def offered_tools(profile: Profile, host_tools: Mapping[str, Tool]) -> dict[str, Tool]:
    tools = (
        host_tools.get(name.lower()) or (builtin(name) if name in BUILTIN_NAMES else None)
        for name in profile.grants
    )
    return {tool.name: tool for tool in tools if tool}


def missing_tools(profile: Profile, host_tools: Mapping[str, Tool]) -> InputError | None:
    """Why this agent can't start, if it can't."""
    if both := next((name for name in profile.source.aliases if name in host_tools), None):
        return InputError(
            f"'{both}' may be this host's tool, or another harness's name for a built-in one.",
            "Add 'role:' to the file to mean the host's, or write the built-in's own name.",
            path=profile.path,
        )
    missing = [n for n in profile.tools if n not in BUILTIN_NAMES and n.lower() not in host_tools]
    if not missing:
        return None
    return InputError(
        f"'{profile.name}' needs tools that this host doesn't have: {', '.join(missing)}.",
        how_to_enable(missing)
        or did_you_mean(missing[0], [*BUILTIN_NAMES, *host_tools])
        + "Supply them, or list them under 'optional-tools'.",
        path=profile.path,
    )


def start_warnings(profile: Profile, host_tools: Mapping[str, Tool]) -> list[str]:
    """Among them, the names that were taken for optional tools and that nothing answers to."""
    guessed = (
        profile.optional_tools
        if profile.is_lenient and "optional-tools" not in profile.source.lines
        else ()
    )
    absent = [
        name for name in guessed if name.lower() not in host_tools and name not in BUILTIN_NAMES
    ]
    lacks = (
        [f"It runs without tools that this host doesn't have: {', '.join(absent)}."]
        if absent
        else []
    )
    return [f"{profile.path}: {text}" for text in (*profile.warnings, *lacks)]


class Agent:
    """A thread of the log, with its profile's tools, prompt and model."""

    def __init__(self, tree: Tree, thread: Thread, shape: Shape | None = None) -> None:
        self.tree, self.thread = tree, thread
        self.member = tree.spec.team.members[thread.member]
        profile = self.member.profile
        self.choices = tree.router.choices(profile)
        self._gated: object = None
        self.tools = offered_tools(profile, tree.host_tools)
        self.opening = None if thread.id else tree.spec.opening
        if self.opening and self.opening.builtin:
            self.tools = {self.opening.tool: builtin(self.opening.tool)}
        if thread.start:
            self.tools = {name: builtin(name) for name in thread.start.tools} | self.tools
        if tree.spec.policy.mode == "propose":
            self.tools = {name: _for_proposing(tool) for name, tool in self.tools.items()}
        schema = thread.start.output_schema if thread.start else tree.spec.output_schema
        # In another process, the recorded schema stands in for the type.
        self.shape = None if schema is None else shape or Shape(schema)
        planning = ""
        if tree.spec.plan and not thread.id:
            from .tools.propose_plan import PLANNING

            self.tools |= {name: builtin(name) for name in (PLAN_TOOL, "todo")}
            planning = f"\n\n{PLANNING}"
        specs = [self._describe(tool) for _, tool in sorted(self.tools.items())]
        system = system_prompt(profile, specs, tree.spec.cwd, tree.spec.context, tree.spec.skills)
        self.request = Request(
            agent=profile.name,
            system=system + planning,
            tools=specs,
            messages=thread.messages,
            thinking_level=profile.thinking_level,
            output_schema=self.shape.for_model if self.shape else None,
            session_id=tree.spec.cache_key or tree.journal.session.id,
            thread=thread.id,
        )
        self.gauge = Gauge(self.request, thread.stale)
        self.attempt = 0
        """The number of its latest request."""

    @property
    def gate(self) -> Gate:
        tree, session = self.tree, self.tree.journal.session
        if self._gated != (state := (session.planning, session.allowed)):
            self._gated = state
            env = child_environment(tree.env, tree.spec.options.pass_env)
            profile = self.member.profile
            self._gate = Gate(tree.policy, tree.workspace, profile, tree.can_confine, env)
        return self._gate

    def _describe(self, tool: Tool) -> ToolSpec:
        description = tool.signature.description or tool.name
        if "*" not in (scope := self.member.profile.grants.get(tool.name, "*")):
            description += f"\n\nYou have this tool only for: {', '.join(scope)}"
        if tool.name == "subagent":
            members = self.tree.spec.team.members
            profiles = [
                members[place].profile for _, place in sorted(self.member.delegates.items())
            ]
            ready = [p for p in profiles if not missing_tools(p, self.tree.host_tools)]
            description += f"\n\nThe agents:\n{_roster(ready)}"
        return ToolSpec(tool.name, description, tool.signature.schema)


def _for_proposing(tool: Tool) -> Tool:
    """The gate may find that a shell command only reads. No other such tool can ever run."""
    return tool if tool.tier in ("read_only", "reversible") or tool.name == "bash" else tool.inert()


def _roster(profiles: list[Profile]) -> str:
    """It is sent with every request, so the more agents there are, the less is said of each."""
    room = MAX_ROSTER_CHARACTERS // max(len(profiles), 1)
    if room < _SHORTEST_DESCRIPTION:
        return ", ".join(profile.name for profile in profiles)
    lines = (f"- {profile.name}: {' '.join(profile.description.split())}" for profile in profiles)
    return "\n".join(line if len(line) <= room else f"{line[:room]}…" for line in lines) or "(none)"

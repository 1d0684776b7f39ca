"""What an agent can really do: with all that it reaches, and as this server's gate would judge."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from ergo_agent.abilities import Ability, abilities_of, in_order
from ergo_runtime.errors import InputError
from ergo_runtime.permissions import sandbox
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.policy import TIERS, Policy, Tier
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.resources.grants import WHOLE
from ergo_runtime.resources.profile import Profile, Role
from ergo_runtime.resources.team import Member
from ergo_runtime.tools.builtin import builtin
from ergo_runtime.tools.contract import Tool
from ergo_runtime.tools.source import is_sourced

from .hosting import PLAIN_MODEL, Hosting
from .records import Shown

MAX_DRAWN = 200

Outcome = Literal["run", "sandbox", "ask", "propose", "deny"]
Chain = tuple[str, ...]


class Power(Shown, kw_only=True):
    tool: str
    only: str | None
    """The pattern of the calls that it is for, if not all."""
    denied: tuple[str, ...]
    """The patterns that the agent's own file denies."""
    tier: Tier | None
    """None for an MCP server's tools, which are not known until it starts."""
    outcome: Outcome | None
    """Of an ordinary call in the workspace. A rule for a path or a command may differ."""
    through: Chain
    """The shortest chain of delegates to one that has it. Empty if it is the agent's own."""


class Teammate(Shown):
    name: str
    role: Role
    description: str
    external: bool
    tools: list[str]
    delegates: list[int]
    """Their places in this list."""


class Reach:
    """Blocks as it is made. The nearest delegates come first."""

    def __init__(
        self,
        hosting: Hosting,
        members: Sequence[Member],
        entry: Member,
        policy: Policy,
        folder: str,
        *,
        leads: bool,
    ) -> None:
        """`leads` says that code calls the entry's delegates, as a graph does."""
        self._members, self._runtime, self._policy = members, hosting.runtime, policy
        workspace = Workspace(folder, inside_only=policy.inside_only)
        can_confine = partial(sandbox.available, hosting.host.env)
        self._gate = Gate(policy, workspace, PLAIN_MODEL, can_confine)
        self._may_delegate = self._judge(builtin("subagent"))[1] != "deny"
        self._found: list[tuple[Member, Chain]] = [(entry, ())]
        self._places: dict[int, int | None] = {}
        self._below: list[list[int]] = []
        shared: dict[int, list[int]] = {}  # callers with one wildcard share their delegates
        for member, chain in self._found:
            calls = self._may_delegate and "subagent" in member.profile.all_tools
            if not (calls or (leads and member is entry)):
                self._below.append([])
                continue
            if id(member.delegates) not in shared:
                shared[id(member.delegates)] = list(self._meet(member, chain))
            self._below.append(shared[id(member.delegates)])

    def __len__(self) -> int:
        return len(self._found)

    def team(self) -> list[Teammate]:
        team = []
        for (member, _), below in zip(self._found[:MAX_DRAWN], self._below, strict=False):
            own, drawn = member.profile, [place for place in below if place < MAX_DRAWN]
            tools = list(self._tools(own))
            team.append(
                Teammate(own.name, own.role, own.description, bool(own.external), tools, drawn)
            )
        return team

    def outside_the_gate(self) -> list[str]:
        return [member.profile.name for member, _ in self._found if member.profile.external]

    def powers(self) -> list[Power]:
        holders: dict[Ability, tuple[Profile, Chain]] = {}
        for member, chain in self._found:
            for ability in abilities_of(member.profile):
                if ability.kind == "tool":
                    holders.setdefault(ability, (member.profile, chain))
        found = (self._power(ability, *holders[ability]) for ability in in_order(holders))
        return [power for power in found if power]

    def _meet(self, caller: Member, chain: Chain) -> Iterator[int]:
        for number in caller.delegates.values():
            if number not in self._places:
                member, self._places[number] = self._members[number], None
                with suppress(InputError):  # it can't start here
                    self._runtime.tools_of(member.profile)
                    if not member.profile.external or starts_external(self._policy):
                        self._places[number] = len(self._found)
                        self._found.append((member, (*chain, member.profile.name)))
            if (place := self._places[number]) is not None:
                yield place

    def _tools(self, profile: Profile) -> dict[str, Tool | None]:
        """Less the optional ones that this server lacks. An MCP server's are None."""
        return dict.fromkeys(filter(is_sourced, profile.grants)) | self._runtime.tools_of(profile)

    def _power(self, ability: Ability, profile: Profile, chain: Chain) -> Power | None:
        tools = self._tools(profile)
        if not (name := next((name for name in tools if name.lower() == ability.name), None)):
            return None
        tool = tools[name]
        tier, outcome = self._judge(tool, ability.pattern) if tool else (None, None)
        only = None if ability.pattern == WHOLE else ability.pattern
        return Power(
            tool=name, only=only, denied=ability.denied, tier=tier, outcome=outcome, through=chain
        )

    def _judge(self, tool: Tool, pattern: str = WHOLE) -> tuple[Tier, Outcome]:
        example = pattern.replace(":*", " *").replace("**", "*").replace("*", "example")
        arguments = dict.fromkeys(filter(None, (tool.reads, tool.writes, tool.runs)), example)
        verdict = self._gate.judge(tool, arguments)
        # A wildcard may stand for a worse call than the example.
        tier = max(verdict.tier, tool.tier, key=TIERS.index) if "*" in pattern else verdict.tier
        if verdict.action == "ask" and self._policy.mode == "propose":
            return tier, "propose"
        return tier, "sandbox" if verdict.action == "run" and verdict.confined else verdict.action


def starts_external(policy: Policy) -> bool:
    """An external agent's own process is outside the gate, which some policies can't have."""
    return not policy.inside_only and policy.mode not in ("plan", "propose")

"""What an agent can really do: with all that it reaches, and as this server's gate would judge."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from ergo_agent.abilities import Ability, abilities_of, in_order
from ergo_runtime.errors import InputError
from ergo_runtime.permissions import sandbox
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.policy import Policy, Tier
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.resources.grants import WHOLE
from ergo_runtime.resources.profile import Profile, Role
from ergo_runtime.resources.team import Member
from ergo_runtime.tools.builtin import builtin
from ergo_runtime.tools.contract import Tool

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
        self._may_delegate = self._judge(builtin("subagent")) != "deny"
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
        return [
            Teammate(
                p.name,
                p.role,
                p.description,
                bool(p.external),
                list(p.grants),
                [n for n in below if n < MAX_DRAWN],
            )
            for (member, _), below in zip(self._found[:MAX_DRAWN], self._below, strict=False)
            for p in [member.profile]
        ]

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

    def _power(self, ability: Ability, profile: Profile, chain: Chain) -> Power | None:
        tools = {name.lower(): tool for name, tool in self._runtime.tools_of(profile).items()}
        tool = tools.get(ability.name)
        if not (tool or ability.name.startswith(("mcp:", "mcp__"))):
            return None  # an optional one that this server lacks
        return Power(
            tool=tool.name if tool else ability.name,
            only=None if ability.pattern == WHOLE else ability.pattern,
            denied=ability.denied,
            tier=tool.tier if tool else None,
            outcome=self._judge(tool, ability.pattern) if tool else None,
            through=chain,
        )

    def _judge(self, tool: Tool, pattern: str = WHOLE) -> Outcome:
        example = pattern.replace(":*", " *").replace("**", "*").replace("*", "example")
        arguments = dict.fromkeys(filter(None, (tool.reads, tool.writes, tool.runs)), example)
        verdict = self._gate.judge(tool, arguments)
        if verdict.action == "ask" and self._policy.mode == "propose":
            return "propose"
        return "sandbox" if verdict.action == "run" and verdict.confined else verdict.action


def starts_external(policy: Policy) -> bool:
    """An external agent's own process is outside the gate, which some policies can't have."""
    return not policy.inside_only and policy.mode not in ("plan", "propose")

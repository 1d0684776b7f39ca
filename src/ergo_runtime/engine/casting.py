"""From what a run is started with to its team."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from ..errors import InputError
from ..resources.code_root import CodeRoot
from ..resources.commands import visible_skills
from ..resources.large_teams import with_digests
from ..resources.profile import Profile
from ..resources.root import Root
from ..resources.skills import Skill
from ..resources.team import Member, Resolver, Team, find_profile
from ..sessions.entries import Opening
from ..text import json_value
from ..tools.contract import Tool
from .offering import start_warnings

if TYPE_CHECKING:
    from ..programs import Program

_REMEMBERED = 256


class Cast(NamedTuple):
    team: Team
    roots: list[Root]
    """With the entry's own first."""
    skills: tuple[Skill, ...]


class Casting:
    def __init__(
        self, roots: list[Root], tools: Mapping[str, Tool], hints: Mapping[str, str]
    ) -> None:
        self._roots, self._tools = roots, tools
        self._hints = {hint.lower(): route for hint, route in hints.items()}
        self._casts: dict[object, tuple[object, Cast]] = {}

    def agent(self, agent: str | Profile) -> Cast:
        key = agent if isinstance(agent, str) else id(agent)
        if not (known := self._casts.get(key)):
            if len(self._casts) >= _REMEMBERED:  # a host may make a profile for each request
                self._casts = {}
            home, profile = self._find(agent, self._roots)
            resolver = Resolver(self._roots, freeze=False, hosted=True)
            resolver.add(home, profile)
            # With the agent, which keeps its id taken.
            known = self._casts[key] = agent, self._cast(resolver, home, [profile])
        return known[1]

    def program(self, program: "Program", prompt: str) -> tuple[Cast, Opening]:
        """Its entry is a stand-in that has the program's one tool, and its agents as delegates."""
        if program.needs_prompt and not prompt.strip():
            raise InputError("The prompt is empty.", f"Give {program.name} its input.")
        opening = self._opening(program, prompt)
        own = CodeRoot(agent for agent in program.agents if isinstance(agent, Profile))
        roots = list(dict.fromkeys([own, *filter(None, [program.root]), *self._roots]))
        resolver = Resolver(roots, freeze=False, hosted=True)
        names = [agent if isinstance(agent, str) else agent.name for agent in program.agents]
        found = []
        for name in names:
            try:
                found.append(find_profile(name, roots))
            except InputError as fault:
                raise program.blame(name, fault) from None
        delegates = {profile.name: resolver.add(home, profile) for home, profile in found}
        tools = () if opening.builtin else (opening.tool,)
        lead = Profile(name=program.name or opening.tool, role="main", instructions="", tools=tools)
        resolver.members.append(Member(lead, delegates))
        return self._cast(resolver, program.root or own, [p for _, p in found]), opening

    def _opening(self, program: "Program", prompt: str) -> Opening:
        arguments = json_value(dict(program.arguments))
        if isinstance(program.tool, str):
            return Opening(program.tool, {"prompt": prompt, **arguments}, builtin=True)
        name = Tool.of(program.tool).name
        if (tool := self._tools.get(name.lower())) is None:
            fix = "Add it to Runtime(tools=...), where a resumed run finds it again."
            raise InputError(f"'{name}' is not one of this runtime's tools.", fix)
        if "prompt" in tool.signature.schema["properties"]:
            arguments = {"prompt": prompt, **arguments}
        return Opening(name, arguments)

    def _find(self, agent: str | Profile, roots: Sequence[Root]) -> tuple[Root, Profile]:
        if isinstance(agent, str):
            return find_profile(agent, roots)
        return find_profile(agent.name, [CodeRoot([agent])])

    def _cast(self, resolver: Resolver, home: Root, entries: list[Profile]) -> Cast:
        members = [
            replace(member, profile=replace(member.profile, model=route))
            if (route := self._hints.get((member.profile.model_hint or "").lower()))
            else member
            for member in resolver.members
        ]
        # The last root stays last: a host's defaults don't outrank the user's own.
        is_last = self._roots and home is self._roots[-1]
        roots = self._roots if is_last else list(dict.fromkeys([home, *self._roots]))
        trusted = [root for root in roots if root.trusted]
        warnings = [
            *(text for profile in entries for text in start_warnings(profile, self._tools)),
            *map(str, resolver.dropped),
            *(str(fault) for root in trusted for fault in root.skills.faults),
        ]
        team = Team(with_digests(members, entries), tuple(dict.fromkeys(warnings)))
        return Cast(team, roots, tuple(visible_skills(trusted)))

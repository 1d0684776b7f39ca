"""Resolving names: an entry agent, and every agent that it can reach."""

from collections.abc import Sequence

from ..errors import InputError, did_you_mean
from ..messages import FrozenRecord
from .profile import EVERY_AGENT, MAY_DELEGATE_TO, OWN_ROOT, Profile
from .root import Root

_LISTED = 20
_SUGGESTED = 500


class Member(FrozenRecord, frozen=True):
    profile: Profile
    delegates: dict[str, int]
    """For each agent that it may name, that agent's place in the team."""
    digest: str = ""
    """Of its instructions, if the log leaves them out until it is used."""


class Team(FrozenRecord, frozen=True):
    """Delegates come before their callers, so the entry is last."""

    members: list[Member]
    warnings: tuple[str, ...] = ()

    @property
    def entry(self) -> int:
        return len(self.members) - 1


def visible_profiles(roots: Sequence[Root]) -> list[tuple[Root, Profile]]:
    """By name. Of two with one name, the earlier root's is visible."""
    found: dict[str, tuple[Root, Profile] | None] = {}
    for root in reversed(roots):
        found.update(dict.fromkeys(root.agents.unusable))  # no other stands in for a broken one
        found.update((key, (root, profile)) for key, profile in root.agents.usable.items())
    return [agent for key in sorted(found) if (agent := found[key])]


def find_profile(
    name: str, roots: Sequence[Root], caller: Profile | None = None
) -> tuple[Root, Profile]:
    """The first trusted root's agent of that name."""
    for root in roots:
        if root.trusted and (profile := root.get(name)):
            return root, profile
    for root in roots:
        if not root.trusted and (profile := root.get(name)):
            fix = "Read it, then run `ergo trust`, or add --trust for one command."
            raise InputError("This agent's project is not trusted.", fix, path=profile.path)
    if caller and caller.source.dialect != "ergo":
        roots = []  # it is only dropped, and hints would cost a reading of every file
    names = [p.name for root in roots if root.trusted for p in root.agents.usable.values()]
    # Suggestions cost a pass over every name, and a big root may have many missing delegates.
    hint = did_you_mean(name, names) if not caller or len(names) <= _SUGGESTED else ""
    hint += "".join(
        f"It may be in a file that didn't load: {r.faults[0]} " for r in roots if r.faults
    )
    if caller:
        fix = f"{hint}Add agents/{name}.md, or take it out of the delegates."
        cause, line = f"The delegate '{name}' is missing.", caller.delegates_line
        raise InputError(cause, fix, path=caller.path, line=line, code="missing-delegate")
    names = sorted(set(names), key=str.lower)
    listed = ", ".join(names[:_LISTED]) + (", …" if len(names) > _LISTED else "")
    raise InputError(f"There is no agent '{name}'.", f"{hint}The agents are: {listed or 'none'}.")


def resolve_team(entry: str, roots: Sequence[Root], *, freeze: bool = False) -> Team:
    """Raises for a named delegate that is missing, broken, untrusted or of the wrong role.

    Another harness's file may name that harness's own agents, so there it is only dropped.
    `"*"` is every visible agent, less external ones and any with such a fault. With `freeze`, for
    a package, it is those of the caller's own root, and a fault there raises.
    """
    resolver = Resolver(roots, freeze, hosted=not freeze)
    resolver.add(*find_profile(entry, roots))
    return Team(resolver.members, tuple(dict.fromkeys(map(str, resolver.dropped))))


class Resolver:
    """Adds agents with all that they reach, each of them once.

    Unless the roots are a host's (`hosted`), `external-delegates` are left for a host to supply.
    """

    def __init__(self, roots: Sequence[Root], freeze: bool, *, hosted: bool = False) -> None:
        self._roots, self._freeze, self._hosted = roots, freeze, hosted
        self._places: dict[str, int] = {}
        self._wildcards: dict[tuple[Root, str, str], dict[str, int]] = {}
        self.members: list[Member] = []
        self.dropped: list[InputError] = []

    def add(self, root: Root, profile: Profile) -> int:
        """Its place among the members. Roles only lead downwards, so the recursion can't loop."""
        if profile.path not in self._places:
            own_first = [root, *(other for other in self._roots if other is not root)]
            delegates: dict[str, int] = {}
            for name in profile.delegates:
                if name in (EVERY_AGENT, OWN_ROOT):
                    more = self._everyone(profile, own_first, name)
                else:
                    more = self._named(profile, own_first, name)
                if len(profile.delegates) == 1:
                    delegates = more  # callers with one wildcard share it
                else:
                    delegates.update(more)
            for name in profile.external_delegates if self._hosted else ():
                delegates = delegates | self._external(profile, name)
            self._places[profile.path] = len(self.members)
            self.members.append(Member(profile, delegates))
        return self._places[profile.path]

    def _named(self, caller: Profile, own_first: list[Root], name: str) -> dict[str, int]:
        foreign = caller.source.dialect != "ergo"
        try:
            home, target = find_profile(name, own_first, caller)
            check_roles(caller, target)
            return {target.name: self.add(home, target)}
        except InputError as fault:
            if not (foreign or (caller.is_lenient and fault.code == "role-violation")):
                raise
            self.dropped.append(fault)
            return {}

    def _external(self, caller: Profile, name: str) -> dict[str, int]:
        if not (roots := [root for root in self._roots if root.external and root.get(name)]):
            cause = f"It needs the external agent '{name}', which is not set up."
            fix = "Name one so under externalAgents in the settings."
            line = caller.source.lines.get("external-delegates")
            raise InputError(cause, fix, path=caller.path, line=line, code="missing-agent")
        home, target = find_profile(name, roots)
        check_roles(caller, target)
        return {target.name: self.add(home, target)}

    def _everyone(self, caller: Profile, own_first: list[Root], wildcard: str) -> dict[str, int]:
        key = (own_first[0], caller.role, wildcard)
        if key not in self._wildcards:
            own_only = self._freeze or wildcard == OWN_ROOT
            roots = own_first[:1] if own_only else [root for root in own_first if root.trusted]
            faults = [fault for root in roots for fault in root.faults]
            delegates: dict[str, int] = {}
            for home, target in visible_profiles(roots):
                if target.role in MAY_DELEGATE_TO[caller.role] and not target.external:
                    try:
                        delegates[target.name] = self.add(home, target)
                    except InputError as fault:
                        faults.append(fault)
            if faults and self._freeze and wildcard == EVERY_AGENT:
                raise faults[0]
            self.dropped += faults
            self._wildcards[key] = delegates
        return self._wildcards[key]


def check_roles(caller: Profile, target: Profile) -> None:
    allowed = MAY_DELEGATE_TO[caller.role]
    if target.role not in allowed:
        raise InputError(
            f"Role violation: '{caller.name}' is a {caller.role} agent and can't delegate to "
            f"'{target.name}', a {target.role} agent.",
            f"A {caller.role} delegates to {' and '.join(allowed) or 'nobody'}: "
            "change a role, or take it out of the delegates.",
            path=caller.path,
            line=caller.delegates_line,
            code="role-violation",
        )

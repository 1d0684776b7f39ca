"""What a target is, and the agent that it is given to write."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ergo_agent.abilities import READERS, WRITERS
from ergo_agent.sync_record import Places
from ergo_runtime.integrations.mcp.naming import mcp_parts
from ergo_runtime.resources.grants import WHOLE, denies_part
from ergo_runtime.resources.profile import Profile

# As the gate applies them: what may not be read may not be searched, listed or changed either.
_DENIAL_COVERS = {
    "read": (*READERS, *WRITERS),
    "edit": WRITERS,
    "write": WRITERS,
}


class LeftOut(Exception):
    """Says why the target can't have this agent, skill or template."""


@dataclass
class Draft:
    """An agent on its way to one target."""

    profile: Profile
    name: str
    description: str
    body: str
    model: str | None
    delegates: list[str]
    """As the target calls them."""
    notes: list[str]
    kept: set[str] = field(default_factory=set)
    """The tools that the target keeps, in whole or in part. The writer reports the others."""
    gains: list[str] = field(default_factory=list)
    """What it would get there that its profile doesn't grant, in words."""

    @cached_property
    def grants(self) -> dict[str, list[str]]:
        return self.profile.grants

    @cached_property
    def whole(self) -> list[str]:
        """The tools that it may use for any call."""
        grants = self.grants.items()
        return [tool for tool, patterns in grants if WHOLE in patterns and not self.denials(tool)]

    def denials(self, tool: str) -> list[str]:
        """The patterns of the calls to this tool that are denied."""
        rules = (rule[:-1].partition("(") for rule in self.profile.denials)
        return [
            text
            for named, _, text in rules
            if tool in _DENIAL_COVERS.get(named, (named,)) or denies_part(named, tool)
        ]

    def take(self, *tools: str) -> bool:
        """Keeps these tools, if it has every one of them whole."""
        if has_all := all(tool in self.whole for tool in tools):
            self.kept.update(tools)
        return has_all

    def allowlist(
        self, names: Mapping[str, str], mcp_name: Callable[[str, str], str | None]
    ) -> list[str]:
        """The target's names for the whole tools that aren't kept yet."""
        found = {}
        for tool in (tool for tool in self.whole if tool not in self.kept):
            server = mcp_parts(tool)
            if name := mcp_name(*server) if server else names.get(tool):
                found[tool] = name
        self.kept.update(found)
        return list(dict.fromkeys(found.values()))


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    places: Places
    agent_text: Callable[[Draft], str]
    agent_suffix: str = ".md"
    other_agent_folders: tuple[str, ...] = ()
    not_in_names: str = r"[^a-z0-9-]+"
    built_in_agents: tuple[str, ...] = ()
    providers: Mapping[str, str] = field(default_factory=dict)
    """For each provider that it can route to, what goes before a model's id."""
    model_hints: str | None = None
    """Matches the hints that are its own names for models."""
    command_suffix: str = ".md"
    all_arguments: str | None = None
    nth_argument: Callable[[int], str] | None = None
    dollar: str = "$"
    """How a command writes a dollar sign that stands before a digit."""
    skill_folder: str | None = None
    """Its placeholder for a skill's own folder."""
    may_widen: bool = False
    """Whether the user accepts agents that gain the session's tools."""
    manual_skills: bool = True
    """Whether it obeys `disable-model-invocation`."""

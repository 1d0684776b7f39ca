"""Which of the tools that a profile names a host has, before any connection is made."""

from collections.abc import Mapping, Sequence

from ..errors import InputError, did_you_mean
from ..integrations import how_to_enable
from ..resources.profile import Profile
from ..tools.builtin import BUILTIN_NAMES, builtin
from ..tools.contract import Tool
from ..tools.source import EVERY_SERVER, ToolSource, is_sourced
from .tree import Tree

_BOOKKEEPING = ("questionnaire", "subagent", "todo")


def offered_tools(profile: Profile, host_tools: Mapping[str, Tool]) -> dict[str, Tool]:
    tools = (
        host_tools.get(name.lower()) or (builtin(name) if name in BUILTIN_NAMES else None)
        for name in profile.grants
    )
    return {tool.name: tool for tool in tools if tool}


def missing_tools(
    profile: Profile, host_tools: Mapping[str, Tool], source: ToolSource | None
) -> InputError | None:
    """Why this agent can't start, if it can't."""
    if both := next((name for name in profile.source.aliases if name in host_tools), None):
        return InputError(
            f"'{both}' may be this host's tool, or another harness's name for a built-in one.",
            "Add 'role:' to the file to mean the host's, or write the built-in's own name.",
            path=profile.path,
        )
    if absent := not_set_up(sourced(profile.tools, host_tools), source):
        return InputError(
            f"'{profile.name}' needs MCP servers that are not set up: {', '.join(absent)}.",
            "Add them (`ergo mcp add`, or mcp_servers=), or list them under 'optional-tools'.",
            path=profile.path,
        )
    missing = _absent(profile.tools, host_tools)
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
    absent = _absent(guessed, host_tools)
    lacks = (
        [f"It runs without tools that this host doesn't have: {', '.join(absent)}."]
        if absent
        else []
    )
    return [f"{profile.path}: {text}" for text in (*profile.warnings, *lacks)]


def _absent(names: Sequence[str], host_tools: Mapping[str, Tool]) -> list[str]:
    return [
        n for n in names if not (n in BUILTIN_NAMES or n.lower() in host_tools or is_sourced(n))
    ]


def sourced(names: Sequence[str], host_tools: Mapping[str, Tool]) -> list[str]:
    return [name for name in names if is_sourced(name) and name.lower() not in host_tools]


def not_set_up(names: Sequence[str], source: ToolSource | None) -> list[str]:
    """Of names that are `sourced`."""
    return [n for n in names if n.lower() != EVERY_SERVER and not (source and source.knows(n))]


def only_reads(tree: Tree, place: int) -> bool:
    """Whether this agent and all below it can overlap other calls without changing a result."""
    member, source = tree.spec.team.members[place], tree.source()
    if member.profile.external:
        return False
    if source and any(map(source.knows, sourced(member.profile.all_tools, tree.host_tools))):
        return False
    tools = offered_tools(member.profile, tree.host_tools).values()
    harmless = all(tool.concurrent or tool.name in _BOOKKEEPING for tool in tools)
    return harmless and all(only_reads(tree, below) for below in member.delegates.values())

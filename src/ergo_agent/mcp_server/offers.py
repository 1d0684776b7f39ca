"""What a client is told of the tools."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import mcp_types as types
import msgspec

from ergo_runtime.engine.starting import Entry
from ergo_runtime.errors import InputError
from ergo_runtime.integrations import host_tools
from ergo_runtime.permissions.policy import Policy
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.team import resolve_team
from ergo_runtime.tools.builtin import BUILTIN_NAMES, builtin
from ergo_runtime.tools.contract import Tool
from ergo_runtime.tools.source import is_sourced

from ..host import Host
from .results import SCHEMA

RESULT_TOOL, ASK_TOOL = "ergo_result", "ergo_ask_again"


@dataclass(frozen=True)
class Offer:
    """An agent or a graph, as a tool."""

    entry: Entry
    tool: types.Tool
    mark: str
    """Recorded with its runs. It is the same after a restart, and another in any other server."""


def offer(
    host: Host,
    policy: Policy,
    entry: Entry,
    *,
    name: str,
    description: str,
    agents: Iterable[Profile],
    identity: object,
) -> Offer:
    """`agents` are those that it starts. `identity` is what tells this server from others."""
    if name in (RESULT_TOOL, ASK_TOOL):
        raise InputError(f"The server has a tool of its own called '{name}'.", "Rename the agent.")
    teams = (resolve_team(agent.name, host.roots) for agent in agents)
    profiles = [member.profile for team in teams for member in team.members]
    prompt = {"type": "string", "description": "The whole task: the agent sees nothing else."}
    session = {"type": "string", "description": "From a result of this tool, to go on from it."}
    tool = types.Tool(
        name=name,
        description=description or f"Run {name}.",
        input_schema=_arguments("prompt", prompt=prompt, sessionId=session),
        output_schema=SCHEMA,
        annotations=_annotations(host, policy, profiles),
    )
    digest = hashlib.sha256(msgspec.json.encode((identity, name), enc_hook=repr)).hexdigest()
    return Offer(entry, tool, f"mcp-{digest[:32]}")


def own_tools(offers: Iterable[Offer]) -> list[types.Tool]:
    arguments = _arguments("sessionId", sessionId={"type": "string"})
    hints = [offer.tool.annotations or types.ToolAnnotations() for offer in offers]
    return [
        types.Tool(
            name=RESULT_TOOL,
            description="Fetch a run's status and answer, once the user has dealt with a pause.",
            input_schema=arguments,
            output_schema=SCHEMA,
            annotations=_hints(read_only=True, open_world=False),
        ),
        types.Tool(
            name=ASK_TOOL,
            description="Show the user what a paused run waits for. Only their answer moves it on.",
            input_schema=arguments,
            output_schema=SCHEMA,
            annotations=_hints(
                read_only=all(hint.read_only_hint for hint in hints),
                open_world=any(hint.open_world_hint for hint in hints),
            ),
        ),
    ]


def _arguments(required: str, **properties: Mapping[str, str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [required],
        "additionalProperties": False,
    }


def _annotations(host: Host, policy: Policy, profiles: list[Profile]) -> types.ToolAnnotations:
    """From all that the team could do, if approved. Of an unknown tool, the worst is assumed."""
    if any(profile.external for profile in profiles):  # whose process no mode holds back
        return _hints(read_only=False, open_world=True)
    granted = {tool for profile in profiles for tool in profile.grants}
    supplied = [*host_tools(host.env), *(host.project.import_tools() if host.trusted else ())]
    tiers = {tool.name.lower(): tool.tier for tool in map(Tool.of, supplied)}
    builtins = (granted & BUILTIN_NAMES) - tiers.keys()
    tiers |= {name: builtin(name).tier for name in builtins}
    held_back = policy.mode == "plan" and not policy.allow and not any(map(is_sourced, granted))
    only_reads = held_back or all(tiers.get(name.lower()) == "read_only" for name in granted)
    return _hints(read_only=only_reads, open_world=not granted <= builtins - {"bash"})


def _hints(*, read_only: bool, open_world: bool) -> types.ToolAnnotations:
    return types.ToolAnnotations(
        read_only_hint=read_only,
        destructive_hint=not read_only,
        idempotent_hint=read_only,
        open_world_hint=open_world,
    )

"""`ergo show`"""

from typing import Annotated

import typer

from ergo_agent.host import Host
from ergo_agent.views.wording import one_line
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.team import find_profile, resolve_team

from ..output import JsonOption, note, say, say_json
from ..tree_view import delegation_lines, mermaid
from . import values
from .describe_graphs import names_a_graph, show_graph
from .listing import agent_facts, readable_roots
from .options import RootOption


def show_command(
    name: Annotated[
        str,
        typer.Argument(
            help="An agent or graph from `ergo list`, or a YAML file.",
            metavar="NAME",
            autocompletion=values.agents_and_graphs,
        ),
    ],
    root: RootOption = None,
    graph: Annotated[
        bool, typer.Option("--graph", help="Draw only whom it can reach, or its nodes.")
    ] = False,
    format: Annotated[
        str,
        typer.Option(
            metavar="text|mermaid",
            help="How to draw the graph.",
            autocompletion=values.one_of("text", "mermaid"),
        ),
    ] = "text",
    as_json: JsonOption = False,
) -> None:
    """Describe an agent (its tools, whom it can reach, how its file was read) or a graph.

    Example: `ergo show chief-agent --graph`
    """
    if format.lower() not in ("text", "mermaid"):
        raise InputError(f"'{format}' is not a format.", "Use text or mermaid.")
    roots, untrusted = readable_roots(root)
    drawing = graph or format.lower() == "mermaid"
    if names_a_graph(name, roots):
        show_graph(name, roots, untrusted, "json" if as_json else format.lower(), drawing=drawing)
        return
    home, profile = find_profile(name, roots)
    try:
        team = resolve_team(name, roots)
        warnings, tree = list(team.warnings), delegation_lines(team)
    except InputError as fault:
        if drawing:
            raise
        team, warnings, tree = None, [str(fault)], []
    facts, servers = agent_facts(profile, home not in untrusted), _servers(profile)
    if as_json:
        members = team.members if team else []
        details = {
            "dialect": profile.source.dialect,
            "model": _route(profile),
            "modelHint": profile.model_hint,
            "thinkingLevel": profile.thinking_level,
            "graph": {member.profile.name: list(member.delegates) for member in members},
            "notes": profile.source.notes,
            "warnings": warnings,
            "mcp": servers,
            "instructions": profile.instructions,
        }
        say_json(facts | details)
        return
    for warning in warnings:
        note(f"warning: {warning}")
    if team and drawing:
        say(mermaid(team).rstrip() if format.lower() == "mermaid" else "\n".join(tree))
    else:
        say(_description(profile, home not in untrusted, tree, servers))


def _description(profile: Profile, trusted: bool, tree: list[str], servers: dict[str, str]) -> str:
    if profile.external:
        return _external_description(profile, trusted)
    rows = {
        "Role": profile.role + (" (inferred)" if profile.source.role_inferred else ""),
        "File": profile.path + ("" if trusted else " (not trusted)"),
        "Dialect": profile.source.dialect,
        "Tools": ", ".join(profile.tools) or "none",
        "Scoped": ", ".join(profile.scoped_tools),
        "Optional": ", ".join(profile.optional_tools),
        "MCP": "; ".join(f"{grant} ({state})" for grant, state in servers.items()),
        "Delegates": ", ".join(profile.delegates),
        "External": ", ".join(profile.external_delegates),
        "Model": _route(profile) or "the run's",
        "Thinking": profile.thinking_level,
    }
    notes = sorted(dict.fromkeys(profile.source.notes), key=lambda note: note.line or 0)
    reading = [f"  {f'line {n.line}' if n.line else '':8} {one_line(n.text, 500)}" for n in notes]
    sections = [
        [f"{profile.name}: {one_line(profile.description, 2000)}"],
        [f"{label:10} {one_line(value, 100_000)}" for label, value in rows.items() if value],
        ["How its file was read:", *reading] if reading else [],
        tree if tree[1:] else [],
        [profile.instructions],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _external_description(profile: Profile, trusted: bool) -> str:
    from ergo_runtime.integrations.acp.config import OUTSIDE_THE_GATE

    return (
        f"{profile.name}: {one_line(profile.description, 2000)}\n\n"
        f"Role       meta (external, over ACP)\n"
        f"File       {profile.path}{'' if trusted else ' (not trusted)'}\n"
        f"Command    {one_line(profile.external, 100_000)}\n\n{OUTSIDE_THE_GATE}"
    )


def _servers(profile: Profile) -> dict[str, str]:
    if not any(tool.startswith(("mcp:", "mcp__")) for tool in profile.all_tools):
        return {}
    from ..views.mcp_servers import grant_notes

    return grant_notes(Host().mcp, profile.all_tools)


def _route(profile: Profile) -> str | None:
    return "/".join(filter(None, (profile.provider, profile.model))) or None

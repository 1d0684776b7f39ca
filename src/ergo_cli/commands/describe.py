import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.collection import mirror_notice, open_root
from ergo_agent.graphs import read_graphs
from ergo_agent.host import Host
from ergo_agent.views.wording import one_line
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import find_profile, resolve_team, visible_profiles

from ..output import JsonOption, note, say, say_json
from ..progress import working
from ..tree_view import delegation_lines, mermaid
from . import values
from .describe_graphs import graph_rows, names_a_graph, show_graph
from .options import RootOption


def list_command(
    root: RootOption = None,
    commands: Annotated[
        bool, typer.Option("--commands", help="List the templates and skills instead.")
    ] = False,
    graphs: Annotated[bool, typer.Option("--graphs", help="List the graphs instead.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the visible agents, or those of one root.

    Example: `ergo list --root dist/reviewer`
    """
    if commands and graphs:
        raise InputError("--commands and --graphs are two lists.", "Give one of them.")
    with working("Reading the roots"):
        roots, untrusted = ([open_root(root)], set[Root]()) if root else _roots(None)
        if graphs:
            faults = [fault for each in roots for fault in read_graphs(each).faults]
            rows = graph_rows(roots, untrusted)
        elif commands:
            faults = [f for each in roots for f in (*each.templates.faults, *each.skills.faults)]
            rows = _commands(roots, untrusted) + ([] if root else _server_commands())
        else:
            faults = [fault for each in roots for fault in each.faults]
            rows = [
                _facts(profile, home not in untrusted) for home, profile in visible_profiles(roots)
            ]
    for fault in filter(None, [*faults, *(mirror_notice(each.layout) for each in roots)]):
        note(f"warning: {fault}")
    if as_json:
        say_json(rows)
        return
    width = max((len(str(row["name"])) for row in rows), default=0)
    room = shutil.get_terminal_size().columns - width - 8 if sys.stdout.isatty() else 200
    lines = (
        f"{row['name']:{width}}  "
        + (f"{row['role']:4}  " if "role" in row else "")
        + one_line(
            ("" if row["trusted"] else "(not trusted) ")
            + "(external) " * ("external" in row)
            + str(row["description"]),
            max(room, 20),
        )
        for row in rows
    )
    say("\n".join(lines))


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
    roots, untrusted = _roots(root)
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
    facts, servers = _facts(profile, home not in untrusted), _servers(profile)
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


def _roots(root: Path | None) -> tuple[list[Root], set[Root]]:
    """Describing runs nothing, so it reads every root. Also gives those that aren't trusted."""
    host = Host(root=root)
    untrusted = {each for each in host.roots if not each.trusted}
    for each in untrusted:
        each.trusted = True
    for notice in host.notices:
        note(f"warning: {notice}")
    return host.roots, untrusted


def _servers(profile: Profile) -> dict[str, str]:
    if not any(tool.startswith(("mcp:", "mcp__")) for tool in profile.all_tools):
        return {}
    from ..views.mcp_servers import grant_notes

    return grant_notes(Host().mcp, profile.all_tools)


def _server_commands() -> list[dict[str, object]]:
    """Their prompts are not known until they start."""
    host = Host()
    return [
        {
            "name": f"/mcp:{server.entry.name}:PROMPT",
            "description": "Any prompt that this MCP server has",
            "path": server.entry.path,
            "trusted": server.state == "ready",
        }
        for server in (host.mcp.servers if host.has_mcp_files else ())
        if server.state in ("ready", "untrusted")
    ]


def _route(profile: Profile) -> str | None:
    return "/".join(filter(None, (profile.provider, profile.model))) or None


def _facts(profile: Profile, trusted: bool) -> dict[str, object]:
    return {
        "name": profile.name,
        "description": profile.description,
        "role": profile.role,
        # A tool that is only for some calls is under scopedTools alone.
        "tools": [tool for tool, patterns in profile.grants.items() if "*" in patterns],
        "optionalTools": profile.optional_tools,
        "scopedTools": profile.scoped_tools,
        "delegates": (*profile.delegates, *profile.external_delegates),
        "path": profile.path,
        "trusted": trusted,
        **({"external": profile.external} if profile.external else {}),
    }


def _commands(roots: list[Root], untrusted: set[Root]) -> list[dict[str, object]]:
    found: dict[str, dict[str, object]] = {}
    for root in reversed(roots):
        for prefix, shelf in (("/", root.templates), ("/skill:", root.skills)):
            for key, item in shelf.usable.items():
                found[prefix + key] = {
                    "name": prefix + item.name,
                    "description": item.description,
                    "path": item.path,
                    "trusted": root not in untrusted,
                }
    return [found[key] for key in sorted(found)]

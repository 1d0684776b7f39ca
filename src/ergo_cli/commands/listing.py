"""`ergo list`"""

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
from ergo_runtime.resources.team import visible_profiles

from ..output import JsonOption, note, say, say_json
from ..progress import working
from .describe_graphs import graph_rows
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
        roots, untrusted = ([open_root(root)], set[Root]()) if root else readable_roots(None)
        if graphs:
            faults = [fault for each in roots for fault in read_graphs(each).faults]
            rows = graph_rows(roots, untrusted)
        elif commands:
            faults = [f for each in roots for f in (*each.templates.faults, *each.skills.faults)]
            rows = _commands(roots, untrusted) + ([] if root else _server_commands())
        else:
            faults = [fault for each in roots for fault in each.faults]
            rows = [
                agent_facts(profile, home not in untrusted)
                for home, profile in visible_profiles(roots)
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


def readable_roots(root: Path | None) -> tuple[list[Root], set[Root]]:
    """Describing runs nothing, so it reads every root. Also gives those that aren't trusted."""
    host = Host(root=root)
    untrusted = {each for each in host.roots if not each.trusted}
    for each in untrusted:
        each.trusted = True
    for notice in host.notices:
        note(f"warning: {notice}")
    return host.roots, untrusted


def agent_facts(profile: Profile, trusted: bool) -> dict[str, object]:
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


def _server_commands() -> list[dict[str, object]]:
    """Their prompts are not known until they start."""
    host = Host()
    return [
        {
            "name": f"/mcp:{server.entry.name}:PROMPT",
            "description": "Any prompt that this MCP server has",
            "path": server.entry.path,
            "trusted": server.state == "enabled",
        }
        for server in (host.mcp.servers if host.has_mcp_files else ())
        if server.state in ("enabled", "untrusted")
    ]

"""MCP servers in words, as they are written: no variable is expanded."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ergo_agent.mcp_setup.files import Entry
from ergo_agent.mcp_setup.secrets import target_of, variables_of, written_secrets
from ergo_agent.mcp_setup.servers import McpSetup, Server
from ergo_agent.views.literal import literal
from ergo_agent.views.wording import one_line
from ergo_runtime.integrations.mcp.naming import mcp_parts
from ergo_runtime.tools.listing import counted

if TYPE_CHECKING:
    from ergo_runtime.integrations.mcp.listings import ServerStatus

Row = dict[str, Any]


def server_rows(
    setup: McpSetup, env: Mapping[str, str], statuses: Sequence["ServerStatus"] = ()
) -> list[Row]:
    live = {status.name: status for status in statuses if status.state != "idle"}
    servers = sorted(setup.servers, key=lambda server: server.entry.name.lower())
    return [_row(each, env, live.get(each.entry.name) if each.config else None) for each in servers]


def _row(server: Server, env: Mapping[str, str], status: "ServerStatus | None") -> Row:
    entry, config, fault = server.entry, server.config, server.fault
    row: Row = {
        "name": entry.name,
        "scope": "project" if entry.of_project else "user",
        "path": entry.path,
        "transport": config.transport if config else "http" if entry.address else "stdio",
        "target": target_of(entry, written_secrets(entry, env)),
        "variables": variables_of(entry),
        "auth": config and ("bearer" if config.bearer_token else config.oauth and "oauth"),
        "state": status.state if status else server.state,
        "error": (status.error if status else fault and f"{fault.cause} {fault.fix}") or None,
    }
    if status and status.state == "connected":
        row |= {"tools": status.tools, "protocol": status.protocol}
    return row


def server_lines(rows: Sequence[Row]) -> list[str]:
    cells = [(one_line(row["name"], 60), row["scope"], _state(row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row, own in zip(rows, cells, strict=True):
        start = "  ".join(cell.ljust(width) for cell, width in zip(own, widths, strict=True))
        lines.append(f"{start}  {one_line(row['target'], 200)}".rstrip())
        if row["state"] in ("invalid", "failed"):
            lines.append(f"  {one_line(row['error'] or '', 2000)}")
    return lines


def _state(row: Row) -> str:
    count = row.get("tools")
    tools = "" if count is None else f", {counted(count, 'tool')}"
    return f"{row['state']}{tools}"


def consent_row(entry: Entry) -> Row:
    """All that a project's entry would be given. Nothing is hidden, since nothing is expanded."""
    return {
        "name": entry.name,
        "path": entry.path,
        "disabled": entry.disabled,
        "url" if entry.address else "command": target_of(entry),
        **{key: entry.keys[key] for key in ("cwd", "env", "headers", "oauth") if key in entry.keys},
        "variables": variables_of(entry),
    }


def consent_lines(row: Row) -> list[str]:
    doing = f"connects to {row['url']}" if "url" in row else f"runs {row['command']}"
    lines = [f"MCP server {row['name']} {'is switched off' if row['disabled'] else doing}"]
    if not row["disabled"]:
        lines += [f"  in {row['cwd']}"] if "cwd" in row else []
        for part, label in (("env", "with"), ("headers", "sending"), ("oauth", "signing in with")):
            pairs = row[part].items() if isinstance(row.get(part), dict) else ()
            lines += [f"  {label} {key}={value}" for key, value in pairs]
        lines += [f"  and gets your {', '.join(row['variables'])}"] if row["variables"] else []
    return [literal(line) for line in lines]


def grant_notes(setup: McpSetup, tools: Sequence[str]) -> dict[str, str]:
    """What each of an agent's MCP grants comes to here."""
    notes = {}
    for tool in tools:
        if tool == "mcp:*":
            notes[tool] = ", ".join(sorted(setup.configs)) or "no server is set up"
        elif parts := mcp_parts(tool):
            server = setup.find(parts[0])
            notes[tool] = server.state if server else "not set up"
    return notes

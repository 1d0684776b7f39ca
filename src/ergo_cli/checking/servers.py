"""Faults in a project's file of MCP servers. No variable is read, and no server starts."""

from collections.abc import Iterator
from pathlib import Path

from ergo_runtime.errors import InputError

from .finding import Finding, of_fault


def server_findings(path: Path) -> Iterator[Finding]:
    from ergo_agent.mcp_setup.entry import config_of
    from ergo_agent.mcp_setup.files import read_entries
    from ergo_agent.mcp_setup.secrets import written_secrets

    try:
        entries = read_entries(path, of_project=True)
    except InputError as fault:
        yield of_fault(fault, "bad-mcp")
        return
    for entry in entries:
        try:
            if not (entry.disabled or entry.is_switch):
                config_of(entry, None, path.parent)
        except InputError as fault:
            yield of_fault(fault, "bad-mcp", "warning")  # it may work in another harness
        if places := ", ".join(dict.fromkeys(written_secrets(entry, {}).values())):
            message = f"In the MCP server '{entry.name}', {places} looks like a secret."
            fix = "Write ${NAME}, and set that variable."
            yield Finding("warning", "secret-in-mcp", str(path), 1, message, fix)

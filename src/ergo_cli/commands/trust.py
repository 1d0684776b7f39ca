import os
from pathlib import Path
from typing import Annotated

import typer

from ergo_agent.home import Home
from ergo_agent.mcp_setup.files import project_entries
from ergo_agent.project import Declaration, Project, find_project
from ergo_agent.trust import TrustStore
from ergo_runtime.errors import InputError
from ergo_runtime.text import json_value

from ..output import JsonOption, say, say_json
from ..views.mcp_servers import consent_lines, consent_row


def trust_command(
    folder: Annotated[Path, typer.Argument(help="The project.", metavar="[FOLDER]")] = Path(),
    revoke: Annotated[bool, typer.Option("--revoke", help="Stop trusting it.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Let a project's agents, settings, Python and MCP servers load, until they change.

    Example: `ergo trust .`
    """
    store, covered, servers = TrustStore(Home(os.environ).trust), [], []
    if revoke:
        project = Project(folder.resolve(), Declaration())
        store.revoke(project)
    elif not folder.is_dir():
        raise InputError("There is no such folder.", "Name the project's folder.", path=folder)
    else:
        project = find_project(folder)
        store.grant(project)
        covered = project.configuration_names()
        servers = [consent_row(entry) for entry in project_entries(project.mcp_files)]
    if as_json:
        facts = {"project": project.folder, "trusted": not revoke, "covers": covered}
        say_json(facts | ({"mcpServers": json_value(servers)} if servers else {}))
    elif revoke:
        say(f"{project.folder} is not trusted.")
    else:
        until = (
            f"any of these changes: {', '.join(covered)}" if covered else "it gains configuration"
        )
        say(f"Trusted {project.folder} until {until}.")
        if lines := [line for server in servers for line in consent_lines(server)]:
            say("\n".join([*lines, "`ergo trust --revoke` takes this back."]))

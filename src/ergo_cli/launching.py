"""From a command's flags, and the session that it names, to a runtime."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ergo_agent.graphs import is_graph_path
from ergo_agent.history import find_session, latest_session, open_host, recorded_spec, require_trust
from ergo_agent.home import Home
from ergo_agent.host import Host
from ergo_agent.settings import Settings, policy_of
from ergo_runtime.errors import InputError
from ergo_runtime.resources.profile import Profile
from ergo_runtime.resources.root import GRAPHS
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.file_store import FileStore

from .output import note
from .progress import working

if TYPE_CHECKING:
    from ergo_runtime.patterns.graph import Graph

READING_SESSIONS = "Reading the saved sessions"


def saved_sessions() -> FileStore:
    return FileStore(Home(os.environ).sessions)


def named_session(name: str) -> str:
    with working(READING_SESSIONS):
        return find_session(saved_sessions(), name)


def chosen_session(session: str | None, latest: bool, cwd: Path | None) -> str | None:
    if latest and session is not None:
        raise InputError("--continue and --session both choose a session.", "Give one of them.")
    if latest:
        return latest_session(saved_sessions(), cwd or Path())
    return None if session is None else named_session(session)


async def launch(
    flags: Settings,
    agent: str | None,
    root: Path | None,
    cwd: Path | None,
    *,
    trust: bool,
    session: str | None,
) -> tuple[Host, Runtime, str]:
    """For a new run. The last of the three is its entry agent."""
    host, remembered, earlier = await open_host(saved_sessions(), root, cwd, trust, session)
    _enter(host)
    agent = agent or earlier or host.entry_agent()
    return host, _runtime(host, flags, remembered, agent), agent


async def launch_graph(
    flags: Settings,
    name: str,
    root: Path | None,
    cwd: Path | None,
    *,
    trust: bool,
    session: str | None,
) -> tuple[Host, Runtime, "Graph"]:
    """Naming a file is consent to that file, and to nothing that lies beside it."""
    from ergo_runtime.patterns.graph import load_graph

    host, remembered, _ = await open_host(saved_sessions(), root, cwd, trust, session)
    given = Path(name).absolute() if os.sep in name or is_graph_path(name) else name
    _enter(host)
    graph = load_graph(given, host.roots)
    folder = Path(graph.path or "").parent
    if not graph.root and folder.name == GRAPHS and (folder.parent / "agents").is_dir():
        note(f"warning: The agents beside this graph need --root {folder.parent}")
    agents = [profile for _, profile in graph.find_agents(host.roots)]
    # A model has to be chosen unless every node's agent names its own.
    routed = all(profile.external or profile.route(None) for profile in agents)
    return host, _runtime(host, flags, remembered, agents[0] if routed else None), graph


def _runtime(
    host: Host, flags: Settings, remembered: Settings, agent: str | Profile | None
) -> Runtime:
    runtime = host.runtime(flags, remembered, agent=agent)
    if host.chosen:
        note(host.chosen)
    runtime.check_rules(policy_of([flags]))
    return runtime


async def relaunch(session: str, *, trust: bool) -> Runtime:
    """For going on with a recorded run."""
    spec = await recorded_spec(saved_sessions(), session)
    host = Host(spec.cwd, trust=trust)
    if spec.origin.keys() & {"tools", "mcp"}:  # the log has the profiles, but not these
        require_trust(host, spec)
    _enter(host)
    return host.runtime()


def trust_flag(host: Host, runtime: Runtime, *, given: bool) -> str:
    """For the commands that go on with a run. Its log has the agents, but no code or servers."""
    needed = given and (
        host.project.declared.tools
        or runtime.extensions
        or (host.has_mcp_files and host.mcp.of_project)
        or any(root.external for root in host.roots)
    )
    return " --trust" if needed else ""


def _enter(host: Host) -> None:
    for notice in host.warnings:
        note(f"warning: {notice}")
    os.chdir(host.project.folder)  # Python tools take relative paths from here

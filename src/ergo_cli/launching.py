"""From a command's flags, and the session that it names, to a runtime."""

import os
from pathlib import Path

from ergo_agent.history import find_session, latest_session, recorded_spec, require_trust
from ergo_agent.home import Home
from ergo_agent.host import Host
from ergo_agent.settings import Settings, policy_of
from ergo_runtime.errors import InputError
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.entries import RunSpec
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.session import Session

from .output import note


def saved_sessions() -> FileStore:
    return FileStore(Home(os.environ).sessions)


def chosen_session(session: str | None, latest: bool, cwd: Path | None) -> str | None:
    if latest and session is not None:
        raise InputError("--continue and --session both choose a session.", "Give one of them.")
    if latest:
        return latest_session(saved_sessions(), cwd or Path())
    return None if session is None else find_session(saved_sessions(), session)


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
    remembered = Settings()
    log = None if session is None else await saved_sessions().read(session)
    if log is None:
        host = Host(cwd, root, trust=trust)
    elif not (earlier := Session(log)).run_id:  # imported
        host = Host(cwd or log.header.cwd, root, trust=trust)
    else:
        spec = earlier.spec
        host = Host(cwd or spec.cwd, root or spec.origin.get("root"), trust=trust)
        require_trust(host, spec)
        remembered, agent = _remembered(spec), agent or (None if spec.opening else spec.agent)
    _enter(host)
    agent = agent or host.entry_agent()
    runtime = host.runtime(flags, remembered, agent=agent)
    if host.chosen:
        note(host.chosen)
    runtime.check_rules(policy_of([flags]))
    return host, runtime, agent


async def relaunch(session: str, *, trust: bool) -> Runtime:
    """For going on with a recorded run."""
    spec = await recorded_spec(saved_sessions(), session)
    host = Host(spec.cwd, trust=trust)
    if "tools" in spec.origin:  # the profiles are in the log, but the Python is not
        require_trust(host, spec)
    _enter(host)
    return host.runtime()


def _remembered(spec: RunSpec) -> Settings:
    """What was denied carries over. What was allowed does not."""
    return Settings(
        model=spec.model,
        base_url=spec.base_url,
        fallbacks=spec.fallbacks,
        deny=spec.policy.deny,
        confine_all=spec.policy.confine_all,
    )


def _enter(host: Host) -> None:
    for notice in host.warnings:
        note(f"warning: {notice}")
    os.chdir(host.project.folder)  # Python tools take relative paths from here

"""Finding saved sessions, and the host that each was run in."""

import os
from contextlib import suppress
from pathlib import Path

from ergo_runtime.errors import InputError, StoreError, did_you_mean
from ergo_runtime.events import Approval, Proposal
from ergo_runtime.sessions.entries import RunSpec
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.session import Session

from .host import TRUST_ADVICE, Host
from .session_index import SessionSummary, summaries
from .settings import Settings


def list_sessions(store: FileStore, cwd: Path | None) -> list[SessionSummary]:
    """Those that were started in this folder, or else all; the most recently active first."""
    found, folder = summaries(store)[0], cwd and os.path.realpath(cwd)
    return [summary for summary in found if summary.cwd == folder] if folder else found


def find_session(store: FileStore, wanted: str) -> str:
    """The id of the session with this id, this name, or an id that starts so."""
    with suppress(InputError):
        if store.path(wanted).is_file():
            return wanted
    found, word = summaries(store)[0], wanted.strip().casefold()
    ids = [summary.id for summary in found if summary.name.casefold() == word]
    ids = ids or sorted(key for key in store.files() if key.startswith(word))
    if not word or not ids:
        hint = did_you_mean(word, (summary.name for summary in found if summary.name))
        raise InputError(f"There is no session '{wanted}'.", f"{hint}See `ergo sessions list`.")
    if len(ids) > 1:
        some = ", ".join(ids[:5]) + (", ..." if len(ids) > 5 else "")
        raise InputError(f"'{wanted}' fits {len(ids):,} sessions: {some}.", "Give the whole id.")
    return ids[0]


def latest_session(store: FileStore, cwd: Path) -> str:
    folder = os.path.realpath(cwd)
    for header, _ in store.recent(folder):
        if not header.aside:
            return header.id
    fix = "Start one without --continue, or name one with --session."
    raise InputError("No session was started in this folder.", fix, path=folder)


async def recorded_spec(store: FileStore, session_id: str) -> RunSpec:
    session = Session(await store.read(session_id))
    if not session.run_id:
        raise InputError(
            "The session holds no run.", "Start a new one.", path=store.path(session_id)
        )
    return session.spec


async def open_approvals(store: FileStore) -> tuple[list[Approval], list[StoreError]]:
    """The oldest first, and an error for each log that can't be read."""
    sessions, faults = await _sessions_with(store, "waiting")
    return [approval for session in sessions for approval in session.approvals], faults


async def open_proposals(store: FileStore) -> tuple[list[Proposal], list[StoreError]]:
    sessions, faults = await _sessions_with(store, "proposals")
    return [proposal for session in sessions for proposal in session.ready_proposals], faults


async def _sessions_with(store: FileStore, count: str) -> tuple[list[Session], list[StoreError]]:
    sessions = []
    found, faults = summaries(store)
    for summary in reversed(found):
        if getattr(summary, count):
            with suppress(InputError):  # deleted meanwhile
                sessions.append(Session(await store.read(summary.id)))
    return sessions, faults


def require_trust(host: Host, spec: RunSpec) -> None:
    """Going on without the project would quietly swap its agents, tools and rules for others."""
    if "project" in spec.origin and not host.trusted:
        cause = "The session used this project, which is not trusted now."
        raise InputError(cause, TRUST_ADVICE, path=host.project.folder)


async def open_host(
    store: FileStore, root: Path | None, cwd: Path | None, trust: bool, session: str | None
) -> tuple[Host, Settings, str | None]:
    """With what the session remembers: its settings, and its agent."""
    remembered, agent = Settings(), None
    log = None if session is None else await store.read(session)
    if log is None:
        host = Host(cwd, root, trust=trust)
    elif not (earlier := Session(log)).run_id:  # imported
        host = Host(cwd or log.header.cwd, root, trust=trust)
    else:
        spec = earlier.spec
        host = Host(cwd or spec.cwd, root or spec.origin.get("root"), trust=trust)
        require_trust(host, spec)
        remembered, agent = _remembered(spec), None if spec.opening else spec.agent
    return host, remembered, agent


def _remembered(spec: RunSpec) -> Settings:
    """What was denied carries over. What was allowed does not."""
    return Settings(
        model=spec.model or None,
        base_url=spec.base_url,
        fallbacks=spec.fallbacks,
        deny=spec.policy.deny,
        confine_all=spec.policy.confine_all,
    )

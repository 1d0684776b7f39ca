"""A line about each saved session. The index is a cache: a changed log is always read again."""

from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter

import msgspec

from ergo_runtime import __version__
from ergo_runtime.errors import InputError, StoreError
from ergo_runtime.sessions.file_store import FileStore, recency
from ergo_runtime.sessions.manage import last_activity, name_of
from ergo_runtime.sessions.session import Session
from ergo_runtime.sessions.store import Log

from .branches import prompt_of
from .files import replace_file

_PROMPT_LENGTH = 200


class SessionSummary(msgspec.Struct, gc=False):
    id: str
    name: str
    prompt: str
    """The start of the first one, on one line."""
    cwd: str
    agent: str
    status: str
    """The latest run's, which stays `running` after a crash; or `imported`, or `empty`."""
    updated: datetime
    entries: int
    waiting: int
    """Open approvals and questions."""
    parent: str | None
    proposals: int


class _Row(msgspec.Struct, array_like=True, gc=False):
    stamp: tuple[int, int, int]
    order: tuple[float, float]
    summary: SessionSummary


def summaries(store: FileStore) -> tuple[list[SessionSummary], list[StoreError]]:
    """The most recently active first, and an error for each log that can't be read."""
    index = store.folder / "index.msgpack"
    known: dict[str, _Row] = {}
    with suppress(OSError, ValueError, msgspec.DecodeError):
        version, cached = msgspec.msgpack.decode(index.read_bytes(), type=tuple[str, list[_Row]])
        known = {row.summary.id: row for row in cached} if version == __version__ else {}
    rows, faults, fresh = [], [], False
    for session_id, stat in store.files().items():
        stamp = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        row = known.get(session_id)
        if row is None or row.stamp != stamp:
            try:
                row, fresh = _row(store.read_sync(session_id), stamp), True
            except InputError:  # not a log, or not yet
                continue
            except StoreError as fault:
                faults.append(fault)
                continue
        rows.append(row)
    rows.sort(key=attrgetter("order"))
    if fresh or len(rows) != len(known):
        with suppress(OSError):
            replace_file(index, msgspec.msgpack.encode((__version__, rows)))
    return [row.summary for row in rows], faults


def summary_of(log: Log) -> SessionSummary:
    return _row(log, (0, 0, 0)).summary


def _row(log: Log, stamp: tuple[int, int, int]) -> _Row:
    header, session = log.header, Session(log)
    order = recency(header, last_activity(log))
    prompt = next(filter(None, map(prompt_of, log.entries)), "")
    without_run = "imported" if header.imported else "empty"
    summary = SessionSummary(
        id=header.id,
        name=name_of(log.entries),
        prompt=" ".join(prompt[: _PROMPT_LENGTH * 4].split())[:_PROMPT_LENGTH],
        cwd=header.cwd,
        agent=session.main.name,
        status=session.outcome.status if session.run_id else without_run,
        updated=datetime.fromtimestamp(-order[0], UTC),
        entries=len(log.entries),
        waiting=len(session.approvals),
        parent=header.parent,
        proposals=len(session.ready_proposals),
    )
    return _Row(stamp, order, summary)

"""Undoing what a session's latest run, or turn, did to the files."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import get_args

from ..concurrency import in_thread
from ..errors import InputError
from ..messages import Record
from ..sessions import entries
from ..sessions.opening import open_journal
from ..sessions.store import Store
from ..tools.files import seen_key
from . import Checkpoints, recording
from .net import net_changes
from .restoring import Reason, Restoring
from .spans import Call, Scope, latest_first, standing_calls
from .tidying import KEEP_DAYS
from .vault import KEPT, Missing, folder_for, folder_of, open_vault


class Left(Record, omit_defaults=False):
    path: str
    reason: Reason


class UndoReport(Record, omit_defaults=False, kw_only=True):
    """Paths are relative to the workspace if they are inside it, and a folder's ends in `/`."""

    session_id: str | None
    scope: Scope
    dry_run: bool
    workspace: str | None = None
    """None if there was nothing to undo."""
    restored: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    left: tuple[Left, ...] = ()
    uncovered: tuple[str, ...] = ()
    """The commands that ran with no checkpoint, in what was undone or since."""
    kept: str | None = None
    """The folder that has what the undo took away, and the earlier content of what it left."""


async def undo(
    store: Store,
    checkpoints: Checkpoints,
    session_id: str,
    *,
    scope: Scope = "run",
    dry_run: bool = False,
) -> UndoReport:
    """Each call goes further back. If one is cut off or raises, the next finishes its work."""
    if scope not in get_args(Scope):
        raise InputError(f"There is no scope '{scope}'.", "Use 'run' or 'turn'.")
    report = UndoReport(session_id=session_id, scope=scope, dry_run=dry_run)
    async with open_journal(store, session_id, lambda _: None, None) as journal:
        calls = standing_calls((await store.read(session_id)).entries)
        undone = await in_thread(lambda: _undo_latest(checkpoints, session_id, calls, report))
        if undone and not dry_run:
            await journal.record(journal.session.main, undone)
            await journal.sync()
    return report


async def sessions_with_changes(
    store: Store, checkpoints: Checkpoints, root: str
) -> AsyncIterator[str]:
    """Those with something to undo in this workspace, the one with the latest change first."""

    def recorded() -> list[tuple[str, str]]:
        with suppress(Missing), open_vault(folder_for(checkpoints.folder, root)) as vault:
            return recording.eventful(vault)
        return []

    standing: dict[str, set[str | None]] = {}
    for reference, session_id in await in_thread(recorded):
        if session_id not in standing:
            standing[session_id] = set()
            with suppress(InputError):  # it belongs to another store, or was deleted
                calls = standing_calls((await store.read(session_id)).entries)
                standing[session_id] = {call.checkpoint for call in calls}
        if reference in standing[session_id]:
            standing[session_id].clear()
            yield session_id


def _undo_latest(
    checkpoints: Checkpoints, session_id: str, calls: list[Call], report: UndoReport
) -> entries.Undone | None:
    passed: list[Call] = []
    undone = None
    for span in latest_first(calls, report.scope):
        passed[:0] = span
        references = [call.checkpoint for call in span if call.checkpoint]
        paths = _undo_span(checkpoints, session_id, references, report) if references else None
        if paths is not None:
            undone = entries.Undone(tuple(dict.fromkeys(call.id for call in passed)), paths)
            break
    report.uncovered = tuple(call.command for call in passed if call.command is not None)
    return undone


def _undo_span(
    checkpoints: Checkpoints, session_id: str, references: list[str], report: UndoReport
) -> tuple[str, ...] | None:
    """The paths that it changed, or None if the calls together changed nothing."""
    try:
        with open_vault(folder_of(checkpoints.folder, references[0])) as vault:
            loaded = [(key, recording.load(vault, key, session_id)) for key in references]
            root = loaded[0][1].workspace.root
            if not os.path.isdir(root) or os.path.realpath(root) != root:
                fix = "Move it back, then undo again."
                raise InputError("The workspace is no longer here.", fix, path=root)
            if not (nets := net_changes(vault, loaded)):
                return None
            kept = vault.folder / KEPT / references[0]
            work = Restoring(vault, root, nets, kept, dry_run=report.dry_run)
            work.run()
    except Missing:
        raise InputError(
            f"Session {session_id} has no checkpoint for its last {report.scope} that"
            f" changed files: it is over {KEEP_DAYS} days old, or from before a fork or an import.",
            "For a fork, undo in the session that made the change.",
        ) from None

    def shown(path: str) -> str:
        state = nets[path].old or nets[path].new
        return seen_key(path) + ("/" if state and state.kind == "folder" else "")

    done = sorted(work.done.items())
    report.workspace = seen_key(root)
    report.restored = tuple(shown(path) for path, state in done if state)
    report.removed = tuple(shown(path) for path, state in done if not state)
    report.left = tuple(Left(shown(path), work.left[path]) for path in sorted(work.left))
    report.kept = seen_key(str(kept)) if kept.exists() else None
    # Not only what was done now: an undo that was cut off has told the model nothing.
    return tuple(seen_key(os.path.join(root, path)) for path in nets if path not in work.left)

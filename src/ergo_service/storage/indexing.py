"""What an entry changes outside the log, in the transaction that appends it."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection

from ergo_runtime.messages import ToolResult
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session

from ..records import Ending, RunStatus
from . import approvals, runs
from .leases import UPDATE_SESSION
from .logs import Effect


def effects_of(session: Session, entry: entries.EntryBase) -> Sequence[Effect]:
    """`session` doesn't have the entry yet."""
    run_id = session.run_id
    match entry:
        case entries.MessageAdded(message=ToolResult(tool_call_id=call_id)):
            return _passed_over(session, entry, call_id)
        case entries.ToolStarted():
            return _passed_over(session, entry, entry.call_id)
        case entries.RunStarted():
            return [partial(runs.started, run_id=entry.run_id, seq=entry.seq)]
        case entries.StatusChanged(outcome=outcome) if outcome.status != "running":
            status: RunStatus = "throttled" if outcome.retry_at else outcome.status
            ending = Ending.of(session.result(outcome))
            return [partial(runs.came_to_rest, run_id=run_id, status=status, ending=ending)]
        case entries.ApprovalRequested():
            thread = session.threads[entry.thread]
            approval = session.approval(thread, thread.calls[entry.call_id], entry)
            return [partial(approvals.add, run_id=run_id, approval=approval)]
        case entries.ApprovalDecided():
            return [partial(approvals.settle, key=f"{session.id}-{entry.request}", entry=entry)]
        case entries.Branched():
            return [partial(runs.left_behind, session_id=session.id)]
        case entries.Named():
            return [partial(_name, session_id=session.id, name=entry.name)]
    return ()


def _passed_over(session: Session, entry: entries.EntryBase, call_id: str) -> Sequence[Effect]:
    """A call may go on without its answer, as when a new rule covers it."""
    slot = session.threads[entry.thread].calls.get(call_id)
    if slot and slot.request and not slot.decision:
        return [partial(approvals.void, key=f"{session.id}-{slot.request.seq}")]
    return ()


def _name(db: Connection, session_id: str, name: str) -> None:
    db.execute(UPDATE_SESSION, {"key": session_id, "name": name})

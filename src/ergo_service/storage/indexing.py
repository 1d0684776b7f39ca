"""What an entry changes outside the log, in the transaction that appends it."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection

from ergo_runtime.messages import AssistantMessage, Message, ToolResult, text_of
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.session import Session

from ..records import Ending, RunStatus
from . import approvals, proposals, runs, searching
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
        case entries.MessageAdded(thread=0, message=message):
            is_said = entry.posted or isinstance(message, AssistantMessage)
            return _said(session, entry, message) if is_said else ()
        case entries.RunStarted(spec=spec):
            started = partial(runs.started, run_id=entry.run_id, seq=entry.seq)
            if spec and spec.opening and spec.opening.proposal:
                return [started, _used_up(session, spec.opening.proposal)]
            return [started, *_said(session, entry, entry.prompt)]
        case entries.Dropped():
            return [_used_up(session, entry.proposal)]
        case entries.StatusChanged(outcome=outcome) if outcome.status != "running":
            status: RunStatus = "throttled" if outcome.retry_at else outcome.status
            ending = Ending.of(session.result(outcome))
            rest = partial(runs.came_to_rest, run_id=run_id, status=status, ending=ending)
            if ending.proposals:
                return [rest, partial(proposals.add, run_id=run_id, made=ending.proposals)]
            return [rest]
        case entries.ApprovalRequested():
            thread = session.threads[entry.thread]
            approval = session.approval(thread, thread.calls[entry.call_id], entry)
            return [partial(approvals.add, run_id=run_id, approval=approval)]
        case entries.ApprovalDecided():
            return [partial(approvals.settle, key=f"{session.id}-{entry.request}", entry=entry)]
        case entries.Branched():
            return [
                partial(end, session_id=session.id) for end in (runs.left_behind, proposals.void)
            ]
        case entries.Named():
            return [partial(_name, session_id=session.id, name=entry.name)]
    return ()


def _said(session: Session, entry: entries.EntryBase, message: Message) -> Sequence[Effect]:
    text = text_of(message)
    return [partial(searching.add, session_id=session.id, seq=entry.seq, text=text)] if text else ()


def _used_up(session: Session, seq: int) -> Effect:
    return partial(proposals.use_up, key=f"{session.id}-{seq}")


def _passed_over(session: Session, entry: entries.EntryBase, call_id: str) -> Sequence[Effect]:
    """A call may go on without its answer, as when a new rule covers it."""
    slot = session.threads[entry.thread].calls.get(call_id)
    if slot and slot.request and not slot.decision:
        return [partial(approvals.void, key=f"{session.id}-{slot.request.seq}")]
    return ()


def _name(db: Connection, session_id: str, name: str) -> None:
    db.execute(UPDATE_SESSION, {"key": session_id, "name": name})

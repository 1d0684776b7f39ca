"""The index of approvals. A decision waits here until a worker puts it in the log."""

import time
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict
from sqlalchemy import Connection, insert, select, update

from ergo_runtime.events import Approval, Decision
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.opening import decided

from ..callers import Caller
from ..errors import Conflict, NotFound
from ..records import moment
from . import leases, outbox, runs
from .database import touch
from .tables import approvals

ApprovalStatus = Literal["open", "approved", "denied", "void"]


class ApprovalInfo(Approval, frozen=True, kw_only=True, rename="camel"):
    """A call that waits for a human, or has waited for one."""

    run_id: str
    caller: str
    status: ApprovalStatus
    """`void` if the run has ended, or gone on without the answer."""
    decision: Decision | None
    created_at: datetime
    decided_at: datetime | None


def info_of(row: Any) -> ApprovalInfo:
    """From a row's mapping."""
    decision = msgspec.json.decode(row["decision"], type=Decision) if row["decision"] else None
    status = row["state"]
    if decision and status != "void":
        status = "approved" if decision.approved else "denied"
    return ApprovalInfo(
        **asdict(msgspec.json.decode(row["body"], type=Approval)),
        run_id=row["run_id"],
        caller=row["owner"],
        status=status,
        decision=decision,
        created_at=moment(row["created"]),
        decided_at=row["decided"] and moment(row["decided"]),
    )


def find(db: Connection, key: str, caller: Caller) -> ApprovalInfo:
    row = db.execute(select(approvals).where(approvals.c.id == key)).first()
    if row is None or not caller.sees(row.owner):
        raise NotFound("approval", key)
    return info_of(row._mapping)


def add(db: Connection, run_id: str, approval: Approval) -> None:
    if not (run := runs.find(db, run_id)):
        return
    row = {"id": approval.id, "session_id": run.session_id, "run_id": run_id, "owner": run.owner}
    row |= {"body": msgspec.json.encode(approval), "state": "open", "created": time.time()}
    row |= {"decision": None, "decided": None}
    db.execute(insert(approvals), row)
    outbox.announce(db, run, "approval.requested", info_of(row))


def check(approval: ApprovalInfo, decision: Decision) -> None:
    """Raises unless the run could take this decision."""
    if approval.status != "open":
        by = f" by {approval.decision.by}" if approval.decision and approval.decision.by else ""
        cause = f"The approval {approval.id} is already {approval.status}{by}."
        raise Conflict(cause, code="already-decided")
    request = entries.ApprovalRequested(
        "", approval.tier, "", rules=approval.rules, question=approval.question
    )
    decided(request, decision)


def decide(db: Connection, key: str, caller: Caller, decision: Decision) -> ApprovalInfo:
    leases.lock(db, [key.rpartition("-")[0]])
    check(approval := find(db, key, caller), decision)
    _change(db, key, state="decided", decision=msgspec.json.encode(decision), decided=time.time())
    approval, run = find(db, key, caller), runs.find(db, approval.run_id)
    assert run
    outbox.announce(db, run, "approval.decided", approval)
    if run.status == "paused" or (run.status == "stopped" and not runs.is_overtaken(db, run)):
        runs.move(db, run, "queued", claims=0)
    touch(db, approval.session_id)
    return approval


def decisions(db: Connection, session_id: str) -> dict[str, Decision]:
    """Those that the log doesn't have yet."""
    waiting = approvals.c.session_id == session_id, approvals.c.state == "decided"
    rows = db.execute(select(approvals.c.id, approvals.c.decision).where(*waiting))
    return {key: msgspec.json.decode(body, type=Decision) for key, body in rows}


def settle(db: Connection, key: str, entry: entries.ApprovalDecided) -> None:
    """An entry that names nobody has withdrawn the question."""
    _change(db, key, state="settled" if entry.by else "void")


def void(db: Connection, key: str) -> None:
    _change(db, key, state="void")


def _change(db: Connection, key: str, **values: object) -> None:
    db.execute(update(approvals).where(approvals.c.id == key).values(values))

"""The calls and questions that wait for a human."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path
from pydantic import Field
from sqlalchemy import select

from ergo_runtime.events import Decision

from ..errors import Conflict
from ..storage import approvals
from ..storage.approvals import ApprovalInfo
from ..storage.paging import narrowed, numbered
from ..storage.tables import approvals as table
from .bodies import Body
from .context import Approving, Call, Cursor, Everyone, InSession, PageSize, Reading
from .replies import Json, Page, returns

router = APIRouter(prefix="/v1/approvals", tags=["approvals"])

ApprovalId = Annotated[str, Path(pattern=r"^[0-9a-f]{16}-[0-9]{1,15}$")]


class Consent(Body):
    always: bool = False
    """Also allow the approval's `rules`, for the rest of the run."""


class Denial(Body):
    reason: str = Field("", max_length=10_000)
    """The agent reads it."""


class Answer(Body):
    answer: Any
    """It must fit the question's schema."""


@router.get("", **returns(Page[ApprovalInfo]))
async def list_approvals(
    call: Reading,
    status: Literal["open", "all"] = "open",
    session_id: InSession = None,
    everyone: Everyone = False,
    cursor: Cursor = None,
    limit: PageSize = 50,
) -> Json:
    """The oldest first."""
    owner = call.owner(everyone, session_id)
    state = None if status == "all" else status
    query = narrowed(select(table), table, owner=owner, session_id=session_id, state=state)
    query = query.where(table.c.number > (cursor or 0)).order_by(table.c.number)
    rows, more = await call.service.database.read(lambda db: numbered(db, query, limit))
    return Json(Page([approvals.info_of(row._mapping) for row in rows], more))


@router.get("/{approval_id}", **returns(ApprovalInfo))
async def get_approval(call: Reading, approval_id: ApprovalId) -> Json:
    database = call.service.database
    return Json(await database.read(lambda db: approvals.find(db, approval_id, call.caller)))


@router.post("/{approval_id}/approve", **returns(ApprovalInfo))
async def approve(call: Approving, approval_id: ApprovalId, body: Consent | None = None) -> Json:
    """Let this one call run, once. The run goes on."""
    always = bool(body and body.always)
    return await _decide(call, approval_id, Decision(True, always=always, by=call.caller.token))


@router.post("/{approval_id}/deny", **returns(ApprovalInfo))
async def deny(call: Approving, approval_id: ApprovalId, body: Denial | None = None) -> Json:
    """Refuse the call, or decline the question. The run goes on."""
    reason = body.reason if body else ""
    return await _decide(call, approval_id, Decision(False, reason, by=call.caller.token))


@router.post("/{approval_id}/answer", **returns(ApprovalInfo))
async def answer(call: Approving, approval_id: ApprovalId, body: Answer) -> Json:
    """Answer a question. The run goes on."""
    decision = Decision(True, answer=body.answer, by=call.caller.token)
    return await _decide(call, approval_id, decision, is_answer=True)


async def _decide(call: Call, key: str, decision: Decision, *, is_answer: bool = False) -> Json:
    database, caller = call.service.database, call.caller
    approval = await database.read(lambda db: approvals.find(db, key, caller))
    if is_answer and not approval.question:  # "no" as an answer must not approve a call
        raise Conflict(
            f"{key} is a call, not a question.", "Approve or deny it.", code="no-question"
        )
    approvals.check(approval, decision)
    approval = await database.write(lambda db: approvals.decide(db, key, caller, decision))
    await call.service.queue.wake(approval.session_id, approval.caller)
    return Json(approval)

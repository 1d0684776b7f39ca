"""The calls that runs in propose mode have left for a human."""

import msgspec
from fastapi import APIRouter

from ..idling import idle
from ..records import Job, RunInfo
from ..storage import proposals, runs
from ..storage.paging import narrowed, numbered
from ..storage.proposals import ProposalInfo
from ..storage.submitting import Submission
from ..storage.tables import proposals as table
from .approvals import ApprovalId
from .context import Approving, Call, Cursor, Everyone, InSession, PageSize, Reading
from .replies import Json, Page, returns
from .runs import Wait
from .sessions import session_of

router = APIRouter(prefix="/v1/proposals", tags=["proposals"])


@router.get("", **returns(Page[ProposalInfo]))
async def list_proposals(
    call: Reading,
    session_id: InSession = None,
    everyone: Everyone = False,
    cursor: Cursor = None,
    limit: PageSize = 50,
) -> Json:
    """Those that can still be applied, the oldest first."""
    owner = call.owner(everyone, session_id)
    query = narrowed(proposals.WITH_APPLIER, table, owner=owner, session_id=session_id)
    query = query.where(table.c.number > (cursor or 0)).order_by(table.c.number)
    rows, more = await call.service.database.read(lambda db: numbered(db, query, limit))
    return Json(Page(list(map(proposals.info_of, rows)), more))


@router.get("/{proposal_id}", **returns(ProposalInfo))
async def get_proposal(call: Reading, proposal_id: ApprovalId) -> Json:
    return Json(await _find(call, proposal_id))


@router.post("/{proposal_id}/apply", **returns(RunInfo, 202))
async def apply_proposal(call: Approving, proposal_id: ApprovalId, wait: Wait = 0) -> Json:
    """Queue a run that makes this one call, once, unless what it would do has changed."""
    service, caller, hosting = call.service, call.caller, call.service.hosting
    session = await session_of(call, (await _find(call, proposal_id)).session_id)
    job = Job(
        kind="proposal",
        target=proposal_id,
        prompt=f"Apply the proposal {proposal_id}.",
        policy=hosting.policy,
        budget=hosting.budget,
    )
    notes = msgspec.json.encode({"proposal": proposal_id, "appliedBy": caller.token})
    row = runs.new_row(session.id, session.caller, job, " ".join(service.config.hooks), notes)
    row["agent"] = session.agent  # which the session's next prompt goes to
    submission = Submission(row, None, "", service.config.max_queue)
    run = await service.database.write(
        lambda db: proposals.queue(db, proposal_id, caller, submission)
    )
    await service.queue.wake(session.id, session.caller)
    run = await service.watcher.at_rest(run, caller, wait) if wait else run
    return Json(run, 202, {"Location": f"/v1/runs/{run.id}"})


@router.post("/{proposal_id}/drop", status_code=204)
async def drop_proposal(call: Approving, proposal_id: ApprovalId) -> None:
    """Use it up without making the call."""
    proposal = await _find(call, proposal_id)
    async with idle(call.service, proposal.session_id, may_be_paused=True):
        await call.service.hosting.runtime.drop(proposal_id)


async def _find(call: Call, key: str) -> ProposalInfo:
    return await call.service.database.read(lambda db: proposals.find(db, key, call.caller))

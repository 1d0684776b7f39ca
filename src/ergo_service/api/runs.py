"""Starting, finding and steering runs."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Query
from sqlalchemy import select

from ergo_runtime.budget import Budget

from .. import intake
from ..records import RunInfo, RunStatus, Shown
from ..storage import resending, runs, steering
from ..storage.paging import narrowed, numbered
from ..storage.tables import runs as table
from .bodies import Message, ModeChange, NewRun, Resumption
from .context import Call, Cursor, Everyone, InSession, PageSize, PathId, Reading, Running
from .replies import Json, Page, returns

router = APIRouter(prefix="/v1/runs", tags=["runs"])

Wait = Annotated[
    float,
    Query(ge=0, le=600, description="Seconds to wait for the run to end, or to need a human."),
]
IdempotencyKey = Annotated[
    str, Header(max_length=255, description="The same key and body count once.")
]


class Queued(Shown):
    """A message in a session's inbox."""

    id: str
    """The `messageId` of the `message_delivered` event that will tell of its arrival."""


@router.post("", **returns(RunInfo, 201, 200))
async def create_run(
    call: Running, body: NewRun, idempotency_key: IdempotencyKey = "", wait: Wait = 0
) -> Json:
    """Queue a run. It is stored before this answers: 201, or 200 if its key was used before."""
    run, is_new = await intake.submit(
        call.service, call.caller, body, idempotency_key, is_local=bool(body.model) and call.local
    )
    if wait:
        run = await call.service.watcher.at_rest(run, call.caller, wait)
    return Json(run, 201 if is_new else 200, {"Location": f"/v1/runs/{run.id}"})


@router.get("", **returns(Page[RunInfo]))
async def list_runs(
    call: Reading,
    session_id: InSession = None,
    status: RunStatus | None = None,
    everyone: Everyone = False,
    cursor: Cursor = None,
    limit: PageSize = 50,
) -> Json:
    """The newest first."""
    owner = call.owner(everyone, session_id)
    query = narrowed(select(*runs.SHOWN), table, owner=owner, session_id=session_id, status=status)
    if cursor is not None:
        query = query.where(table.c.number < cursor)
    query = query.where(runs.LISTED).order_by(table.c.number.desc())
    rows, more = await call.service.database.read(lambda db: numbered(db, query, limit))
    return Json(Page([runs.info_of(row._mapping) for row in rows], more))


@router.get("/{run_id}", **returns(RunInfo))
async def get_run(call: Reading, run_id: PathId, wait: Wait = 0) -> Json:
    watcher = call.service.watcher
    run = await watcher.run(run_id, call.caller)
    return Json(await watcher.at_rest(run, call.caller, wait) if wait else run)


@router.post("/{run_id}/cancel", **returns(RunInfo))
async def cancel_run(call: Running, run_id: PathId, wait: Wait = 0) -> Json:
    """End the run, its delegates and their processes. One that has ended stays as it is."""
    run = await call.service.database.write(lambda db: steering.cancel(db, run_id, call.caller))
    return await _passed_on(call, run, wait)


@router.post("/{run_id}/resume", **returns(RunInfo))
async def resume_run(
    call: Running, run_id: PathId, body: Resumption | None = None, wait: Wait = 0
) -> Json:
    """Go on with a run that has stopped, perhaps with a higher budget."""
    budget = Budget(**dict(body.budget)) if body and body.budget else None
    if budget:
        call.service.hosting.budget_within(budget)
    database = call.service.database
    run = await database.write(lambda db: steering.resume(db, run_id, call.caller, budget))
    return await _passed_on(call, run, wait)


@router.post("/{run_id}/mode", **returns(RunInfo))
async def change_mode(call: Running, run_id: PathId, body: ModeChange) -> Json:
    """Change the permission mode, to one that is no looser than the run began with."""
    mode, database = body.permission_mode, call.service.database
    run = await database.write(lambda db: steering.set_mode(db, run_id, call.caller, mode))
    return await _passed_on(call, run, 0)


@router.post("/{run_id}/steer", **returns(Queued, 202))
async def steer_run(
    call: Running, run_id: PathId, body: Message, idempotency_key: IdempotencyKey = ""
) -> Json:
    """Send a message that the entry agent reads before its next request to the model."""
    return await _send(call, run_id, body.text, idempotency_key, follow_up=False)


@router.post("/{run_id}/follow-up", **returns(Queued, 202))
async def follow_up_run(
    call: Running, run_id: PathId, body: Message, idempotency_key: IdempotencyKey = ""
) -> Json:
    """Send a message that the entry agent reads once it has answered."""
    return await _send(call, run_id, body.text, idempotency_key, follow_up=True)


async def _passed_on(call: Call, run: RunInfo, wait: float) -> Json:
    call.service.worker.notice_orders()
    await call.service.queue.wake(run.session_id, run.caller)
    return Json(await call.service.watcher.at_rest(run, call.caller, wait) if wait else run)


async def _send(call: Call, run_id: str, text: str, given: str, *, follow_up: bool) -> Json:
    service, caller = call.service, call.caller
    key = given and resending.message_id(run_id, given, text, follow_up)
    is_known = partial(resending.has_arrived, run_id=run_id, caller=caller, message=key)
    if bool(key) and await service.database.read(is_known):
        return Json(Queued(key), 202)
    run = await service.database.read(lambda db: steering.listening(db, run_id, caller))
    key = await service.hosting.runtime.send(run.session_id, text, follow_up=follow_up, id=key)
    if await service.database.write(lambda db: steering.after_posting(db, run_id, caller), True):
        await service.queue.wake(run.session_id, run.owner)
    return Json(Queued(key), 202)

"""What can be done within a session: branching, compacting, undoing, and its inbox."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Connection

from ergo_runtime.checkpoints.restoring import Reason
from ergo_runtime.errors import InputError
from ergo_runtime.messages import text_of
from ergo_runtime.sessions import manage

from ..errors import Forbidden, ModelFailed, NotFound
from ..idling import idle, refuse_if_active
from ..records import ACTIVE, Job, RunInfo, Shown
from ..storage import leases, logs, runs, submitting
from ..storage.submitting import Submission
from .bodies import Body
from .context import PathId, Reading, Running
from .replies import Json, Page, returns
from .runs import Wait
from .sessions import Seq, SessionInfo, session_of

router = APIRouter(prefix="/v1/sessions/{session_id}", tags=["sessions"])


class Branching(Body):
    to: Seq
    """The entry to go on from. 0 is the start."""


class Compacting(Body):
    instructions: str = Field(default="", max_length=10_000)
    """What the summary should dwell on."""


class Undoing(Body):
    scope: Literal["run", "turn"] = "run"
    preview: bool = False
    """Say what would be done, and change nothing."""


class Compaction(Shown):
    summary: str
    tokens_before: int


class LeftFile(Shown):
    path: str
    reason: Reason
    message: str


class Undone(Shown, kw_only=True):
    preview: bool
    found: bool
    """Whether there was anything to undo."""
    restored: tuple[str, ...]
    removed: tuple[str, ...]
    conflicts: list[LeftFile]
    """The files that stay as they are."""
    uncovered: tuple[str, ...]
    """Commands that ran with no checkpoint, so that their changes stay."""
    kept: str | None
    """For an admin, the server's folder that has what the undo took away."""


class Waiting(Shown):
    """A message that the agent has not read yet."""

    id: str
    text: str
    follow_up: bool


@router.post("/branch", **returns(SessionInfo))
async def branch_session(call: Running, session_id: PathId, body: Branching) -> Json:
    """Go on from another entry. The branch that is left stays in the log, and no file changes."""
    await session_of(call, session_id)
    async with idle(call.service, session_id):
        await manage.switch(call.service.store, session_id, body.to)
    return Json(await session_of(call, session_id))


_compaction = returns(Compaction)
_compaction["responses"] |= returns(RunInfo, 202)["responses"]


@router.post("/compact", **_compaction)
async def compact_session(
    call: Running, session_id: PathId, body: Compacting | None = None, wait: Wait = 600
) -> Json:
    """Have a worker summarise the older messages, within the server's budget. The log keeps them.

    If it isn't done when `wait` is over, the reply is 202, with a run to ask for or to cancel.
    """
    service, session = call.service, await session_of(call, session_id)
    prompt, hosting = body.instructions if body else "", service.hosting
    job = Job(
        kind="compaction", target="", prompt=prompt, policy=hosting.policy, budget=hosting.budget
    )
    row = runs.new_row(session_id, session.caller, job, "", b"{}") | {"title": ""}

    def queue(db: Connection) -> RunInfo:
        leases.lock(db, [session_id])
        refuse_if_active(db, session_id)
        return submitting.submit_one(db, Submission(row, None, "", service.config.max_queue))

    run = await service.database.write(queue)
    await service.queue.wake(session_id, session.caller)
    run = await service.watcher.at_rest(run, call.caller, wait)
    if run.status in ACTIVE:
        return Json(run, 202, {"Location": f"/v1/runs/{run.id}"})
    if run.status != "completed":
        refusal = ModelFailed if run.error_code == "model-failed" else InputError
        raise refusal(run.error or "", "Nothing has changed.", code=run.error_code or "")
    return Json(Compaction(run.text, run.output["tokensBefore"]))


@router.post("/undo", **returns(Undone))
async def undo_session(call: Running, session_id: PathId, body: Undoing | None = None) -> Json:
    """Put back the files that the latest run, or turn, changed. Each request goes further back."""
    from ergo_agent.views.undoing import REASONS
    from ergo_runtime.checkpoints.undo import undo

    service, body = call.service, body or Undoing()
    owner = (await session_of(call, session_id)).caller
    checkpoints = service.hosting.runtime.checkpoints
    # Snapshots are taken outside the sandbox, where a link swapped in could lead to a neighbour.
    if service.workspaces.isolates(owner) or not checkpoints:
        cause = "There is no undo in a workspace that is kept apart from other callers'."
        raise Forbidden(cause, "Ask the agent to change the files back.", code="no-undo")
    header = await service.database.read(lambda db: logs.header_of(db, session_id))
    await service.workspaces.check(header.cwd)
    async with idle(service, session_id):
        report = await undo(
            service.store, checkpoints, session_id, scope=body.scope, dry_run=body.preview
        )
    return Json(
        Undone(
            preview=body.preview,
            found=report.workspace is not None,
            restored=report.restored,
            removed=report.removed,
            conflicts=[LeftFile(one.path, one.reason, REASONS[one.reason]) for one in report.left],
            uncovered=report.uncovered,
            kept=report.kept if call.caller.is_admin else None,
        )
    )


@router.get("/inbox", **returns(Page[Waiting]))
async def list_inbox(call: Reading, session_id: PathId) -> Json:
    """Steering and follow-ups, the oldest first."""
    await session_of(call, session_id)
    waiting = await call.service.database.read(lambda db: logs.waiting(db, session_id))
    return Json(
        Page([Waiting(one.id, text_of(one.message), one.follow_up) for one in waiting], None)
    )


@router.delete("/inbox/{message_id}", status_code=204)
async def withdraw_message(call: Running, session_id: PathId, message_id: PathId) -> None:
    """One that the agent is taking just then still arrives, as `message_delivered` tells."""
    await session_of(call, session_id)
    if not await call.service.database.write(lambda db: logs.discard(db, session_id, message_id)):
        raise NotFound("waiting message", message_id)

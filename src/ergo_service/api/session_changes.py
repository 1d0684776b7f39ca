"""What can be done within a session: branching, compacting, undoing, and its inbox."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from ergo_runtime.checkpoints.restoring import Reason
from ergo_runtime.errors import ProviderError
from ergo_runtime.messages import text_of
from ergo_runtime.sessions import manage

from ..errors import Forbidden, ModelFailed, NotFound
from ..idling import idle
from ..records import Shown
from ..storage import logs
from .bodies import Body
from .context import PathId, Reading, Running
from .replies import Json, Page, returns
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


@router.post("/compact", **returns(Compaction))
async def compact_session(
    call: Running, session_id: PathId, body: Compacting | None = None
) -> Json:
    """Have the session's model summarise its older messages. The log keeps them."""
    from ergo_runtime.compaction import compact

    await session_of(call, session_id)
    async with idle(call.service, session_id):
        try:
            done = await compact(
                call.service.hosting.runtime, session_id, body.instructions if body else ""
            )
        except ProviderError as error:
            raise ModelFailed(str(error), "Nothing has changed.", code="model-failed") from None
    return Json(Compaction(done.summary, done.tokens_before))


@router.post("/undo", **returns(Undone))
async def undo_session(call: Running, session_id: PathId, body: Undoing | None = None) -> Json:
    """Put back the files that the latest run, or turn, changed. Each request goes further back."""
    from ergo_agent.views.undoing import REASONS
    from ergo_runtime.checkpoints.undo import undo

    service, body = call.service, body or Undoing()
    owner, checkpoints = (
        (await session_of(call, session_id)).caller,
        service.hosting.runtime.checkpoints,
    )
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

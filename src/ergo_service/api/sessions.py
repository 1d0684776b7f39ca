"""Making, finding, copying and deleting sessions."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field
from sqlalchemy import Connection, select

from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.sessions import manage

from .. import deleting, exports
from ..idling import idle, refuse_if_active
from ..intake import new_header, visible_session
from ..records import RunStatus, Shown, moment
from ..storage import leases, logs, searching
from ..storage.paging import Place, page
from ..storage.tables import sessions as table
from .bodies import Body, WorkspaceName
from .context import Call, Everyone, PageSize, PathId, PlaceCursor, Reading, Running
from .downloads import binary, download_headers
from .replies import Json, Page, returns
from .streaming import in_pieces

router = APIRouter(prefix="/v1/sessions", tags=["sessions"])

SessionName = Annotated[str, Field(max_length=manage.MAX_NAME)]
Seq = Annotated[int, Field(ge=0, le=2**53)]


class SessionInfo(Shown, kw_only=True):
    """A conversation: a log, a workspace and a queue of runs."""

    id: str
    name: str
    """Empty until it is given one."""
    title: str
    """The start of its first prompt."""
    agent: str
    status: RunStatus | None
    """Of the run whose turn it is, or else of the last. None before the first."""
    caller: str
    workspace: str
    seq: int
    """Of its last entry."""
    created_at: datetime
    updated_at: datetime


class NewSession(Body):
    name: SessionName = ""
    workspace: WorkspaceName | None = None


class Renaming(Body):
    name: SessionName
    """An empty one takes the name away."""


class Fork(Body):
    at: Seq | None = None
    """The entry to go on from; by default the last."""
    name: SessionName = ""


def info_of(row: Any) -> SessionInfo:
    same = ("id", "name", "title", "agent", "status", "workspace", "seq")
    return SessionInfo(
        **{name: getattr(row, name) for name in same},
        caller=row.owner,
        created_at=moment(row.created),
        updated_at=moment(row.updated),
    )


async def session_of(call: Call, session_id: str) -> SessionInfo:
    """Raises unless the caller may see it."""
    return info_of(
        await call.service.database.read(lambda db: visible_session(db, session_id, call.caller))
    )


async def _created(call: Call, session_id: str) -> Json:
    return Json(await session_of(call, session_id), 201, {"Location": f"/v1/sessions/{session_id}"})


@router.post("", **returns(SessionInfo, 201))
async def create_session(call: Running, body: NewSession | None = None) -> Json:
    """An empty one. A run with no `sessionId` makes its own."""
    body, owner = body or NewSession(), call.caller.name
    name, workspace = manage.checked_name(body.name), body.workspace or ""
    header = new_header(call.service, owner, workspace)

    def create(db: Connection) -> None:
        logs.create(db, header, owner, workspace)
        db.execute(leases.UPDATE_SESSION, {"key": header.id, "name": name})

    await call.service.database.write(create)
    return await _created(call, header.id)


@router.get("", **returns(Page[SessionInfo]))
async def list_sessions(
    call: Reading,
    q: Annotated[str, Query(max_length=200, description="Text in a name or a message.")] = "",
    everyone: Everyone = False,
    cursor: PlaceCursor = None,
    limit: PageSize = 50,
) -> Json:
    """The most recently active first. A search's page may be empty, and yet have a `next`."""
    query = select(*(column for column in table.c if column.name != "header"))
    if owner := call.owner(everyone):
        query = query.filter_by(owner=owner)
    after, words = Place.parse(cursor), searching.folded(q)
    rows, more = await call.service.database.read(
        lambda db: (
            searching.search(db, query, words, after, limit)
            if words
            else page(db, query, table.c.updated, after, limit)
        )
    )
    return Json(Page(list(map(info_of, rows)), more and str(more)))


@router.get("/{session_id}", **returns(SessionInfo))
async def get_session(call: Reading, session_id: PathId) -> Json:
    return Json(await session_of(call, session_id))


@router.patch("/{session_id}", **returns(SessionInfo))
async def rename_session(call: Running, session_id: PathId, body: Renaming) -> Json:
    """Also while it runs."""
    name = manage.checked_name(body.name)

    def rename(db: Connection) -> SessionInfo:
        visible_session(db, session_id, call.caller)
        db.execute(leases.UPDATE_SESSION, {"key": session_id, "name": name})
        return info_of(visible_session(db, session_id, call.caller))

    return Json(await call.service.database.write(rename))


@router.delete("/{session_id}", status_code=204)
async def delete_session(call: Running, session_id: PathId) -> None:
    """For good, with its runs, approvals and checkpoints, and the attachments that only it used.

    The workspace's files stay. A session with an active run gives 409.
    """
    await session_of(call, session_id)
    async with idle(call.service, session_id) as lease:

        def may_go(db: Connection) -> bool:
            leases.give_back(db, [lease])
            refuse_if_active(db, session_id)
            return True

        checkpoints = Checkpoints(call.service.workspaces.checkpoints)
        await deleting.delete_session(call.service.database, checkpoints, session_id, may_go)


@router.post("/{session_id}/fork", **returns(SessionInfo, 201))
async def fork_session(call: Running, session_id: PathId, body: Fork | None = None) -> Json:
    """A new session in the same workspace, with the conversation up to an entry."""
    await session_of(call, session_id)
    body = body or Fork()
    return await _created(
        call, await manage.fork(call.service.store, session_id, body.at, name=body.name)
    )


@router.get(
    "/{session_id}/export",
    response_class=Response,
    responses={200: binary(*exports.MEDIA_TYPES.values())},
)
async def export_session(
    call: Reading,
    session_id: PathId,
    form: Annotated[exports.Format, Query(alias="format")] = "markdown",
) -> Response:
    """A download. `jsonl` has every branch, and `ergo sessions import` takes it."""
    database, session = call.service.database, await session_of(call, session_id)
    header = await database.read(lambda db: logs.header_of(db, session_id))
    pages = logs.pages(database, session_id, 0, session.seq)
    pieces = exports.render(header, pages, session.name, form, whole=call.caller.is_admin)
    headers = download_headers(f"session-{session_id}.{exports.ENDINGS[form]}")
    return await in_pieces(pieces, exports.MEDIA_TYPES[form], headers)

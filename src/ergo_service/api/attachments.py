"""Files for a run to send with its prompt."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import select

from ergo_runtime.concurrency import in_thread
from ergo_runtime.text import printable

from ..storage import attachments
from ..storage.attachments import AttachmentInfo
from ..storage.paging import Place, page
from ..storage.tables import attachments as table
from .context import Everyone, PageSize, PathId, PlaceCursor, Reading, Running
from .downloads import binary, download
from .replies import Json, Page, returns

router = APIRouter(prefix="/v1/attachments", tags=["attachments"])

_RAW = {"requestBody": {"required": True, **binary("application/octet-stream")}}


@router.post("", **returns(AttachmentInfo, 201), openapi_extra=_RAW)
async def upload_attachment(
    call: Running, name: Annotated[str, Query(max_length=255)] = ""
) -> Json:
    """The body is the file: text, an image, a PDF or audio. Its content tells which."""
    name = printable(" ".join(name.replace("\\", "/").rpartition("/")[2].split()))[:255]
    data = await call.request.body()
    row = await in_thread(lambda: attachments.new_row(call.caller.name, name or "file", data))
    await call.service.database.write(lambda db: attachments.add(db, row), size=len(data))
    return Json(attachments.info_of(row), 201, {"Location": f"/v1/attachments/{row['id']}"})


@router.get("", **returns(Page[AttachmentInfo]))
async def list_attachments(
    call: Reading, everyone: Everyone = False, cursor: PlaceCursor = None, limit: PageSize = 50
) -> Json:
    """The newest first."""
    query, after = select(*attachments.SHOWN), Place.parse(cursor)
    if owner := call.owner(everyone):
        query = query.filter_by(owner=owner)
    rows, more = await call.service.database.read(
        lambda db: page(db, query, table.c.created, after, limit)
    )
    return Json(Page([attachments.info_of(row._mapping) for row in rows], more and str(more)))


@router.get("/{attachment_id}", **returns(AttachmentInfo))
async def get_attachment(call: Reading, attachment_id: PathId) -> Json:
    row = await call.service.database.read(
        lambda db: attachments.find(db, attachment_id, call.caller)
    )
    return Json(attachments.info_of(row._mapping))


@router.get("/{attachment_id}/content", response_class=Response, responses={200: binary("*/*")})
async def download_attachment(call: Reading, attachment_id: PathId) -> Response:
    """Always as a download. HTML and SVG are plain text."""
    row = await call.service.database.read(
        lambda db: attachments.find(db, attachment_id, call.caller, with_data=True)
    )
    return download(row.data, row.name, row.media_type)


@router.delete("/{attachment_id}", status_code=204)
async def delete_attachment(call: Running, attachment_id: PathId) -> None:
    """The runs that have started with it keep their copies."""
    await call.service.database.write(lambda db: attachments.remove(db, attachment_id, call.caller))

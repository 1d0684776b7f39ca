"""Events over SSE."""

from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from ergo_runtime.events import Event

from ..intake import visible_session
from .context import PathId, Reading

router = APIRouter(prefix="/v1", tags=["events"])


@router.get("/sessions/{session_id}/events")
async def session_events(
    call: Reading,
    session_id: PathId,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> StreamingResponse:
    await call.service.database.read(lambda db: visible_session(db, session_id, call.caller))
    events = call.service.feeds.follow(
        session_id, after if last_event_id is None else last_event_id
    )
    return StreamingResponse(_frames(events), media_type="text/event-stream")


async def _frames(events: AsyncIterator[Event]) -> AsyncIterator[bytes]:
    async for event in events:
        seq = getattr(event, "seq", None)
        yield (b"id: %d\n" % seq if seq else b"") + b"data: %b\n\n" % msgspec.json.encode(event)

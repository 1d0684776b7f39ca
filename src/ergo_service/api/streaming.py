"""A response of server-sent events, and the description of those events for OpenAPI."""

import asyncio
import logging
from collections.abc import AsyncIterator
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any, get_args

from fastapi import Response
from msgspec import defstruct
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ergo_runtime import events
from ergo_runtime.errors import StoreError

from ..feeds import Bursts
from ..streams import frames
from ..streams.frames import Frame

MEDIA_TYPE = "text/event-stream"
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

log = logging.getLogger("ergo.events")


async def event_stream(bursts: Bursts) -> Response:
    """With nothing to come it is a 204, which tells an EventSource not to reconnect."""
    first = await anext(bursts, None)
    return _EventStream(first, bursts) if first else Response(status_code=204)


async def in_pieces(
    pieces: AsyncIterator[bytes], media_type: str, headers: dict[str, str] | None = None
) -> Response:
    """A failure before the first piece is still answered with its error."""
    first = await anext(pieces)

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    return StreamingResponse(whole(), 200, headers, media_type)


class _EventStream(Response):
    media_type = MEDIA_TYPE

    def __init__(self, first: list[Frame], rest: Bursts) -> None:
        self._first, self._rest = first, rest
        self.status_code, self.background = 200, None
        self.init_headers(_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writing, leaving = map(asyncio.create_task, (self._write(send), _departure(receive)))
        try:
            await asyncio.wait((writing, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            if writing.cancel():
                await asyncio.wait((writing,))
            await self._rest.aclose()
        if not writing.cancelled():
            writing.result()

    async def _write(self, send: Send) -> None:
        async def write(burst: list[Frame], more: bool = True) -> None:
            body = b"".join([frame.data for frame in burst])
            burst.clear()
            await send({"type": "http.response.body", "body": body, "more_body": more})

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await write(self._first)
        try:
            async for burst in self._rest:
                await write(burst)
        except StoreError as error:
            log.error("stream can't go on: %s", error)
            await write([frames.transient(frames.StreamFailed(str(error)))])
        await write([], more=False)


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _described(kind: Any) -> Any:
    """A durable event's bytes also have the time of its entry."""
    if "seq" not in kind.__struct_fields__:
        return kind
    tag = kind.__struct_config__.tag
    name, words = tag.title().replace("_", "") + "Event", {"__doc__": kind.__doc__}
    fields = [("at", datetime | None)]
    return defstruct(name, fields, bases=(kind,), tag=tag, kw_only=True, namespace=words)


_KINDS = [
    _described(frames.Prompted if kind is events.RunStarted else kind)
    for kind in get_args(events.Event | frames.Own)
]
ANY_EVENT: Any = reduce(or_, _KINDS)
DURABLE_EVENT: Any = reduce(or_, [kind for kind in _KINDS if "at" in kind.__struct_fields__])

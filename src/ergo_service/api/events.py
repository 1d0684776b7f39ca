"""What has happened in a session or a run: as a stream, or in one piece."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Response
from sqlalchemy import Connection

from ergo_runtime.messages import UserMessage
from ergo_runtime.sessions import entries

from ..errors import NotFound
from ..feeds import log_of
from ..storage import logs
from ..streams.frames import UNLOGGED, PromptPart
from ..streams.prompts import content_of, files_of
from ..streams.transcript import Transcript, contents
from .context import PathId, Reading
from .downloads import binary, download
from .replies import Json, returns
from .streaming import ANY_EVENT, DURABLE_EVENT, MEDIA_TYPE, event_stream, in_pieces

router = APIRouter(prefix="/v1", tags=["events"])

After = Annotated[int, Query(ge=0, le=2**53, description="The `seq` to go on after.")]
LastEventId = Annotated[
    str,
    Header(pattern=r"^([0-9]{1,15}\+?)?$", description="The last id received. It beats `after`."),
]

_PASSIVE = {"text/plain", "application/pdf"}
_PASSIVE |= {f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp")}
_PASSIVE |= {f"audio/{kind}" for kind in ("wav", "mpeg", "flac", "ogg", "mp4")}


def _stream(*others: tuple[int, str]) -> dict[str, Any]:
    described = returns(ANY_EVENT, media_type=MEDIA_TYPE)
    described["responses"] |= {status: {"description": words} for status, words in others}
    return described


@router.get("/sessions/{session_id}/events", **_stream())
async def session_events(
    call: Reading, session_id: PathId, after: After = 0, last_event_id: LastEventId = ""
) -> Response:
    """Server-sent events of all its runs, without end. The schema is that of each `data` line."""
    after = _place(last_event_id, after)
    return await event_stream(call.service.feeds.session_bursts(session_id, call.caller, after))


@router.get("/runs/{run_id}/events", **_stream((204, "The client has had the run's result.")))
async def run_events(
    call: Reading, run_id: PathId, after: After = 0, last_event_id: LastEventId = ""
) -> Response:
    """Server-sent events until the run has ended or waits for a human. The last is a `result`."""
    place = _place(last_event_id, after), last_event_id.endswith(UNLOGGED)
    return await event_stream(call.service.feeds.run_bursts(run_id, call.caller, *place))


@router.get("/sessions/{session_id}/transcript", **returns(Transcript[DURABLE_EVENT]))
async def get_transcript(
    call: Reading,
    session_id: PathId,
    runs: Annotated[int, Query(ge=0, le=2**53, description="Only so many, from the end.")] = 0,
    before: Annotated[int, Query(ge=0, le=2**53, description="A reply's `earlier`.")] = 0,
) -> Response:
    """The durable events of the current branch, and the prompts on it that have alternatives."""
    database = call.service.database
    found = await database.read(
        lambda db: contents(db, *log_of(db, session_id, call.caller), runs, before)
    )
    return await in_pieces(found.json(database), Json.media_type)


@router.get(
    "/sessions/{session_id}/entries/{seq}/parts/{index}",
    response_class=Response,
    responses={200: binary("*/*")},
)
async def get_part(
    call: Reading,
    session_id: PathId,
    seq: Annotated[int, Path(ge=1, le=2**53, description="Of a `run_started` event.")],
    index: Annotated[int, Path(ge=0, description="From that event's `attachments`.")],
) -> Response:
    """A file that came with a prompt, as a download."""

    def read(db: Connection) -> tuple[PromptPart, bytes]:
        log_of(db, session_id, call.caller)
        match logs.tail(db, session_id, seq - 1, 1):
            case [
                entries.RunStarted(prompt=message)
                | entries.MessageAdded(message=UserMessage() as message)
            ]:
                for file in files_of(message):
                    if file.index == index:
                        return file, content_of(message, file)
        raise NotFound("attachment", f"{seq}/{index}")

    file, content = await call.service.database.read(read)
    # An imported log can claim any type.
    kind = file.mime_type if file.mime_type in _PASSIVE else "application/octet-stream"
    return download(content, file.name or "image", kind)


def _place(last_event_id: str, after: int) -> int:
    return int(last_event_id.removesuffix(UNLOGGED)) if last_event_id else after

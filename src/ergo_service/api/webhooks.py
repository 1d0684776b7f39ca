"""The webhook messages that have not been delivered. No request can name or read an address."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from sqlalchemy import Connection, Row, Select, select

from ..errors import Conflict, NotFound
from ..records import Shown, moment
from ..storage import outbox
from ..storage.paging import narrowed, numbered
from ..storage.tables import outbox as table
from ..webhooks.endpoints import NAME
from .bodies import ID
from .context import Administering, Call, Cursor, PageSize
from .replies import Json, Page, returns

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"])

DeliveryId = Annotated[str, Path(pattern=r"^msg_[0-9a-f]{24}$")]
_HOOK = Query(pattern=f"^{NAME}$", description="A webhook's name.")
_AT_ONCE = 200


class Delivery(Shown):
    """One message for one webhook. It is deleted once it has been delivered."""

    id: str
    """As in the `webhook-id` header."""
    hook: str
    type: str
    run_id: str
    session_id: str
    state: outbox.State
    """`waiting` is behind an earlier message of its run, which is `pending` or `dead`."""
    attempts: int
    error: str | None
    """Why the last attempt failed."""
    created_at: datetime
    next_attempt_at: datetime | None


class Changed(Shown):
    count: int


@router.get("/deliveries", **returns(Page[Delivery]))
async def list_deliveries(
    call: Administering,
    state: outbox.State | None = None,
    hook: Annotated[str | None, _HOOK] = None,
    run_id: Annotated[str | None, Query(alias="runId", pattern=ID)] = None,
    cursor: Cursor = None,
    limit: PageSize = 50,
) -> Json:
    """The oldest first."""
    query = _listing(cursor or 0, state=state, hook=hook, run_id=run_id)
    rows, more = await call.service.database.read(lambda db: numbered(db, query, limit))
    return Json(Page(list(map(_shown, rows)), more))


@router.post("/retry", **returns(Changed))
async def retry_deliveries(call: Administering, hook: Annotated[str, _HOOK]) -> Json:
    """Send all of a webhook's dead letters again."""
    return await _for_all(call, outbox.revive, hook=hook, state="dead")


@router.delete("/deliveries", **returns(Changed))
async def drop_deliveries(
    call: Administering, hook: Annotated[str, _HOOK], state: outbox.State | None = None
) -> Json:
    """Give up a webhook's messages, or those of them that are in one state."""
    return await _for_all(call, outbox.remove, hook=hook, state=state)


@router.post("/deliveries/{delivery_id}/retry", **returns(Delivery))
async def retry_delivery(call: Administering, delivery_id: DeliveryId) -> Json:
    """Send a dead letter again, with a fresh count of attempts."""

    def retry(db: Connection) -> Delivery:
        revived, found = outbox.revive(db, [delivery_id]), _find(db, delivery_id)
        if not revived:
            cause = f"The message {delivery_id} is {found.state}, not dead."
            raise Conflict(cause, "It will be sent in its turn.", code="not-dead")
        return found

    return Json(await call.service.database.write(retry))


@router.delete("/deliveries/{delivery_id}", **returns(Delivery))
async def drop_delivery(call: Administering, delivery_id: DeliveryId) -> Json:
    """Give a message up. The later ones of its run go on without it."""

    def drop(db: Connection) -> Delivery:
        found = _find(db, delivery_id)
        outbox.remove(db, [delivery_id])
        return found

    return Json(await call.service.database.write(drop))


async def _for_all(
    call: Call, change: Callable[[Connection, Sequence[str]], int], **wanted: str | None
) -> Json:
    """A few at a time, so that runs can write in between."""

    def some(db: Connection, after: int) -> tuple[int, int | None]:
        rows = db.execute(_listing(after, **wanted).limit(_AT_ONCE)).all()
        last = rows[-1].number if len(rows) == _AT_ONCE else None
        return change(db, [row.id for row in rows]), last

    total = 0
    cursor: int | None = 0
    while cursor is not None:
        count, cursor = await call.service.database.write(partial(some, after=cursor))
        total += count
    return Json(Changed(total))


def _listing(after: int, **wanted: str | None) -> Select[Any]:
    query = narrowed(select(*outbox.SHOWN), table, **wanted)
    return query.where(table.c.number > after).order_by(table.c.number)


def _find(db: Connection, key: str) -> Delivery:
    if (row := db.execute(_listing(0, id=key)).first()) is None:
        raise NotFound("undelivered message", key)
    return _shown(row)


def _shown(row: Row[Any]) -> Delivery:
    same = ("id", "hook", "run_id", "session_id", "state", "attempts", "error")
    return Delivery(
        **{name: getattr(row, name) for name in same},
        type=row.kind,
        created_at=moment(row.created),
        next_attempt_at=moment(row.due) if row.state == "pending" else None,
    )

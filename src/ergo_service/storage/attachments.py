"""Uploaded files. They are in the database, so that any worker can read them.

A run copies its attachments into its log as it starts, and needs them no more.
"""

import os
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, exists, func, insert, select

from ergo_runtime.attachments import MAX_ATTACHMENT_BYTES, part_of
from ergo_runtime.messages import File, Image, Part, Text

from ..callers import Caller
from ..errors import Conflict, NotFound, TooLarge
from ..records import Shown, moment
from .tables import attached, attachments, runs

TEXT = "text/plain"
MAX_RUN_BYTES = MAX_ATTACHMENT_BYTES
QUOTA_BYTES, QUOTA_FILES = 1_000_000_000, 10_000
KEPT_SECONDS = 7 * 24 * 60 * 60

SHOWN = [column for column in attachments.c if column.name != "data"]
_AWAITED = exists().where(
    attached.c.attachment_id == attachments.c.id,
    runs.c.id == attached.c.run_id,
    runs.c.first_seq.is_(None),
    runs.c.status.not_in(("failed", "cancelled")),
)


class AttachmentInfo(Shown):
    id: str
    name: str
    media_type: str
    """As its content tells. All text is `text/plain`."""
    size: int
    created_at: datetime


def info_of(row: Any) -> AttachmentInfo:
    """From a row's mapping."""
    return AttachmentInfo(
        row["id"], row["name"], row["media_type"], row["size"], moment(row["created"])
    )


def new_row(owner: str, name: str, data: bytes) -> dict[str, Any]:
    """Blocks. Raises for what no model takes."""
    part = part_of(data, Path(name))
    kind = TEXT if isinstance(part, Text) else part.mime_type
    facts = {"name": name, "media_type": kind, "size": len(data), "created": time.time()}
    return {"id": os.urandom(8).hex(), "owner": owner, "data": data, **facts}


def add(db: Connection, row: dict[str, Any]) -> None:
    """The caller's old uploads make room."""
    own = attachments.c.owner == row["owner"]
    _remove(db, own, attachments.c.created < row["created"] - KEPT_SECONDS, ~_AWAITED)
    files, size = db.execute(select(func.count(), func.sum(attachments.c.size)).where(own)).one()
    if files >= QUOTA_FILES or (size or 0) + row["size"] > QUOTA_BYTES:
        cause = f"A caller may keep {QUOTA_FILES:,} attachments, of {QUOTA_BYTES:,} bytes in all."
        raise TooLarge(cause, "Delete some: a run that has started has its own copy.", code="quota")
    db.execute(insert(attachments), row)


def find(db: Connection, key: str, caller: Caller, *, with_data: bool = False) -> Row[Any]:
    query = select(attachments) if with_data else select(*SHOWN)
    row = db.execute(query.where(attachments.c.id == key)).first()
    if row is None or not caller.sees(row.owner):
        raise NotFound("attachment", key)
    return row


def remove(db: Connection, key: str, caller: Caller) -> None:
    find(db, key, caller)
    if not _remove(db, attachments.c.id == key, ~_AWAITED):
        cause = f"A run that has not started needs the attachment {key}."
        raise Conflict(cause, "Wait for the run, or cancel it.", code="in-use")


def missing(db: Connection, keys: Sequence[str]) -> str | None:
    found = set(db.scalars(select(attachments.c.id).where(attachments.c.id.in_(keys))))
    return next((key for key in keys if key not in found), None)


def note_use(db: Connection, run_id: str, session_id: str, keys: Sequence[str]) -> None:
    run = {"run_id": run_id, "session_id": session_id}
    db.execute(insert(attached), [run | {"attachment_id": key} for key in set(keys)])


def forget(db: Connection, session_id: str) -> None:
    """Delete those that only this session has used."""
    own = attached.c.session_id == session_id
    if keys := list(db.scalars(select(attached.c.attachment_id).where(own))):
        db.execute(delete(attached).where(own))
        used = exists().where(attached.c.attachment_id == attachments.c.id)
        _remove(db, attachments.c.id.in_(keys), ~used)


def _remove(db: Connection, *conditions: ColumnElement[bool]) -> bool:
    if keys := list(db.scalars(select(attachments.c.id).where(*conditions))):
        db.execute(delete(attached).where(attached.c.attachment_id.in_(keys)))
        db.execute(delete(attachments).where(attachments.c.id.in_(keys)))
    return bool(keys)


def stand_ins(db: Connection, owner: str, keys: Sequence[str]) -> list[Part]:
    """Empty parts of the same kinds, to check a run with. Raises if they are too large together."""
    rows = _rows(db, SHOWN, owner, keys)
    if (size := sum(row.size for row in rows)) > MAX_RUN_BYTES:
        cause = f"The attachments have {size:,} bytes, and a run may have {MAX_RUN_BYTES:,}."
        raise TooLarge(cause, "Send some with a later prompt.", code="too-large")
    return [_stand_in(row.media_type, row.name) for row in rows]


def _stand_in(media_type: str, name: str) -> Part:
    if media_type == TEXT:
        return Text(name)
    return Image("", media_type) if media_type.startswith("image/") else File("", media_type, name)


def parts(db: Connection, owner: str, keys: Sequence[str]) -> list[Part]:
    return [part_of(row.data, Path(row.name)) for row in _rows(db, [attachments], owner, keys)]


def _rows(db: Connection, columns: Sequence[Any], owner: str, keys: Sequence[str]) -> list[Any]:
    query = select(*columns).where(attachments.c.id.in_(keys), attachments.c.owner == owner)
    found = {row.id: row for row in db.execute(query)}
    if missing := [key for key in keys if key not in found]:
        raise NotFound("attachment", missing[0])
    return [found[key] for key in keys]

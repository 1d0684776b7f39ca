"""Uploaded files. They are in the database, so that any worker can read them."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection, select

from ergo_runtime.attachments import part_of
from ergo_runtime.messages import Part

from ..errors import NotFound
from .tables import attachments


def parts(db: Connection, owner: str, keys: Sequence[str]) -> list[Part]:
    query = select(attachments).where(attachments.c.id.in_(keys), attachments.c.owner == owner)
    found = {row.id: part_of(row.data, Path(row.name)) for row in db.execute(query)}
    if missing := [key for key in keys if key not in found]:
        raise NotFound("attachment", missing[0])
    return [found[key] for key in keys]

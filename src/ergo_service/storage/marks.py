"""The mark that each workspace must show, for a service that spans machines."""

import os
import time
from hashlib import sha256
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from .tables import workspaces


def _key(folder: str) -> str:
    return sha256(os.fsencode(folder)).hexdigest()


def find(db: Connection, folder: str) -> Row[Any] | None:
    return db.execute(select(workspaces).where(workspaces.c.id == _key(folder))).first()


def folders(db: Connection) -> list[str]:
    return sorted(map(os.fsdecode, db.scalars(select(workspaces.c.path))))


def swap(db: Connection, folder: str, old: str | None, new: str) -> bool:
    """False if the mark is no longer `old`. Of two first marks at once, one raises."""
    values = {"mark": new, "updated": time.time()}
    if old:
        same = workspaces.c.id == _key(folder), workspaces.c.mark == old
        return db.execute(update(workspaces).where(*same).values(values)).rowcount == 1
    if find(db, folder):
        return False
    db.execute(insert(workspaces), {"id": _key(folder), "path": os.fsencode(folder), **values})
    return True

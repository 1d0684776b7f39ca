"""What the user and the entry agent have said, in a form that any database matches alike."""

import time
import unicodedata
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, exists, insert, literal, select

from .paging import Place, page
from .tables import sayings, sessions

SEARCHED_CHARACTERS = 100_000
"""Of one message."""
_SECONDS = 0.5
_SESSIONS_AT_ONCE, _ENTRIES_AT_ONCE = 200, 10_000
_ADD = insert(sayings)


def folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text[:SEARCHED_CHARACTERS]).casefold()
    return " ".join(plain.replace("\0", " ").split())


def add(db: Connection, session_id: str, seq: int, text: str) -> None:
    add_folded(db, session_id, {seq: folded(text)})


def add_folded(db: Connection, session_id: str, said: dict[int, str]) -> None:
    db.execute(_ADD, [{"session_id": session_id, "seq": n, "words": said[n]} for n in said])


def copy(db: Connection, source: str, count: int, session_id: str) -> None:
    said = select(literal(session_id), sayings.c.seq, sayings.c.words)
    said = said.where(sayings.c.session_id == source, sayings.c.seq <= count)
    db.execute(_ADD.from_select(["session_id", "seq", "words"], said))


def search(
    db: Connection, among: Select[Any], words: str, after: Place | None, limit: int
) -> tuple[list[Row[Any]], Place | None]:
    """It looks for a short time, so it may give a place to go on from before the page is full."""
    found, deadline = list[Row[Any]](), time.monotonic() + _SECONDS
    while True:
        rows, more = page(db, among, sessions.c.updated, after, _SESSIONS_AT_ONCE)
        batch = _affordable(rows)
        said = exists().where(
            sayings.c.session_id == sessions.c.id, sayings.c.words.contains(words, autoescape=True)
        )
        keys = [row.id for row in batch]
        hits = set(db.scalars(select(sessions.c.id).where(sessions.c.id.in_(keys), said)))
        found += (r for r in batch if r.id in hits or words in folded(f"{r.name}\n{r.title}"))
        if len(found) > limit:
            return found[:limit], Place(found[limit - 1].updated, found[limit - 1].id)
        if not more and len(batch) == len(rows):
            return found, None
        after = Place(batch[-1].updated, batch[-1].id)
        if time.monotonic() > deadline:
            return found, after


def _affordable(rows: Sequence[Row[Any]]) -> Sequence[Row[Any]]:
    entries = 0
    for count, row in enumerate(rows, 1):
        if (entries := entries + row.seq) >= _ENTRIES_AT_ONCE:
            return rows[:count]
    return rows

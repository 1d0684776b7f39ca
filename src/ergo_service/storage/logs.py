"""The rows that make up a session's log and inbox."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, literal, select

from ergo_runtime.errors import StoreError
from ergo_runtime.sessions.entries import EntryBase, Header
from ergo_runtime.sessions.jsonl import parse_entry
from ergo_runtime.sessions.manage import name_of
from ergo_runtime.sessions.store import Lease, Log, Posted, busy, fenced_off, unknown_session

from . import attachments, leases, outbox, searching
from .database import Database, touch
from .tables import approvals, entries, inbox, proposals, runs, sayings, sessions

Effect = Callable[[Connection], None]

_PAGE_ENTRIES, _PAGE_BYTES = 500, 2**20
_ADD_ENTRY = insert(entries)
_ENTRIES = (
    select(entries.c.body)
    .where(entries.c.session_id == bindparam("key"), entries.c.seq > bindparam("after"))
    .order_by(entries.c.seq)
)


class Append(NamedTuple):
    lease: Lease
    after: int
    bodies: list[bytes]
    effects: Sequence[Effect]


def session_row(header: Header, owner: str = "", workspace: str = "") -> dict[str, Any]:
    now, body = time.time(), msgspec.json.encode(header)
    named = {"id": header.id, "owner": owner, "workspace": workspace, "header": body}
    blank = {"name": "", "title": "", "agent": "", "seq": 0, "token": 0}
    return {**named, **blank, "created": now, "updated": now}


def create(
    db: Connection, header: Header, owner: str = "", workspace: str = "", past: Sequence[bytes] = ()
) -> None:
    """`past` is the entries that it has from the start."""
    if leases.lock(db, [header.id]):
        raise StoreError(f"Session {header.id} already exists.")
    db.execute(insert(sessions), session_row(header, owner, workspace) | {"seq": len(past)})
    if past:
        db.execute(_ADD_ENTRY, _rows(header.id, 0, past))


def copy(
    db: Connection, source: str, count: int, header: Header, more: Sequence[EntryBase]
) -> None:
    """With the source's owner and workspace. The entries never leave the database."""
    leases.lock(db, [source])  # so that it isn't deleted between these statements
    if not (row := db.execute(select(sessions).where(sessions.c.id == source)).first()):
        raise unknown_session(source)
    kept = {"title": row.title, "agent": row.agent, "name": name_of(more)[:255]}
    kept |= {"seq": count + len(more)}
    db.execute(insert(sessions), session_row(header, row.owner, row.workspace) | kept)
    shared = select(literal(header.id), entries.c.seq, entries.c.body)
    shared = shared.where(entries.c.session_id == source, entries.c.seq <= count)
    db.execute(_ADD_ENTRY.from_select(["session_id", "seq", "body"], shared))
    db.execute(_ADD_ENTRY, _rows(header.id, count, list(map(msgspec.json.encode, more))))
    searching.copy(db, source, count, header.id)


def append(db: Connection, batch: list[Append]) -> list[bool | StoreError]:
    """For each, whether a message waits in its session's inbox."""
    rows = leases.lock(db, (one.lease.session_id for one in batch))
    outcomes: list[bool | StoreError] = []
    taken: dict[str, Append] = {}
    for one in batch:
        key = one.lease.session_id
        held = leases.holds(rows.get(key), one.lease) and key not in taken
        if held and rows[key].seq == one.after:
            taken[key] = one
        elif not (held and _has_landed(db, one)):
            outcomes.append(fenced_off(one.lease))
            continue
        outcomes.append(bool(rows[key].has_mail))
    if taken:
        until = next(iter(rows.values())).now + leases.LEASE_SECONDS
        db.execute(_ADD_ENTRY, [r for k, a in taken.items() for r in _rows(k, a.after, a.bodies)])
        ends = [
            {"key": key, "seq": one.after + len(one.bodies), "lease_until": until}
            for key, one in taken.items()
        ]
        db.execute(leases.UPDATE_SESSION, ends)
    for effect in (effect for one in taken.values() for effect in one.effects):
        effect(db)
    return outcomes


def _has_landed(db: Connection, one: Append) -> bool:
    """An earlier try has committed, but its connection broke before it was told so."""
    found = db.scalars(_ENTRIES, {"key": one.lease.session_id, "after": one.after})
    return list(found) == one.bodies


def _rows(key: str, after: int, bodies: Sequence[bytes]) -> list[dict[str, Any]]:
    return [{"session_id": key, "seq": n, "body": body} for n, body in enumerate(bodies, after + 1)]


def header_of(db: Connection, session_id: str) -> Header:
    if (body := db.scalar(select(sessions.c.header).where(sessions.c.id == session_id))) is None:
        raise unknown_session(session_id)
    return msgspec.json.decode(body, type=Header)


def read(db: Connection, session_id: str) -> Log:
    return Log(header_of(db, session_id), tail(db, session_id, 0))


def bodies(db: Connection, session_id: str) -> Iterable[bytes]:
    return db.scalars(_ENTRIES, {"key": session_id, "after": 0})


async def pages(
    database: Database, session_id: str, after: int, until: int
) -> AsyncIterator[list[bytes]]:
    """Entries as they were written, about a megabyte at a time."""
    count = _PAGE_ENTRIES // 10
    while after < until:
        read = partial(_page, session_id=session_id, after=after, count=min(count, until - after))
        yield (page := await database.read(read))
        after, count = after + len(page), min(_PAGE_ENTRIES, 2 * len(page))


def _page(db: Connection, session_id: str, after: int, count: int) -> list[bytes]:
    page, size = [], 0
    with db.scalars(_ENTRIES.limit(count), {"key": session_id, "after": after}) as rows:
        for body in rows:
            page.append(body)
            if (size := size + len(body)) > _PAGE_BYTES:
                break
    if not page:
        raise ended_early(db, session_id, after)
    return page


def ended_early(db: Connection, session_id: str, last: int) -> StoreError:
    """Unless it has been deleted, which this raises."""
    header_of(db, session_id)
    cause = f"The log of session {session_id} ends at entry {last}, too early."
    return StoreError(cause, "Restore the database, or start a new session.")


def tail(
    db: Connection, session_id: str, after: int, limit: int | None = None, enough_bytes: float = inf
) -> list[EntryBase]:
    query = _ENTRIES if limit is None else _ENTRIES.limit(limit)
    found = []
    with db.scalars(query, {"key": session_id, "after": after}) as rows:
        for seq, body in enumerate(rows, after + 1):
            if (entry := parse_entry(body)) is None or entry.seq != seq:
                cause = f"The log of session {session_id} is damaged at entry {seq}."
                raise StoreError(cause, "Restore the database, or start a new session.")
            found.append(entry)
            if (enough_bytes := enough_bytes - len(body)) < 0:
                break
    return found


def remove(db: Connection, session_id: str) -> None:
    if (row := leases.lock(db, [session_id]).get(session_id)) is None:
        raise unknown_session(session_id)
    if leases.is_leased(row):
        raise busy(session_id)
    attachments.forget(db, session_id)
    for table in (entries, inbox, runs, approvals, proposals, sayings):
        db.execute(delete(table).where(table.c.session_id == session_id))
    outbox.drop_dead(db, session_id)
    db.execute(delete(sessions).where(sessions.c.id == session_id))
    touch(db, session_id)


def post(db: Connection, session_id: str, posted: Posted) -> None:
    leases.lock(db, [session_id])
    row = {"session_id": session_id, "id": posted.id, "body": msgspec.json.encode(posted)}
    db.execute(insert(inbox), row)


_WAITING = (
    select(inbox.c.body).where(inbox.c.session_id == bindparam("key")).order_by(inbox.c.number)
)


def waiting(db: Connection, session_id: str) -> list[Posted]:
    bodies = db.scalars(_WAITING, {"key": session_id})
    return [msgspec.json.decode(body, type=Posted) for body in bodies]


def discard(db: Connection, session_id: str, posted_id: str) -> bool:
    """Whether it was there."""
    named = inbox.c.session_id == session_id, inbox.c.id == posted_id
    return bool(db.execute(delete(inbox).where(*named)).rowcount)

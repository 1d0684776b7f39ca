"""Accepting runs: once for each idempotency key, and only while the queue has room."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, func, insert, select

from ergo_runtime.messages import Message, text_of
from ergo_runtime.sessions.entries import Header, MessageAdded

from ..errors import Conflict, NotFound, Refusal, TooMany
from ..records import WORKING, RunInfo
from . import attachments, leases, logs, runs, searching
from .tables import runs as run_table
from .tables import sessions

_LOAD = (
    select(run_table.c.owner, func.count())
    .where(run_table.c.status.in_(WORKING))
    .group_by(run_table.c.owner)
)
_KEYED = select(*runs.SHOWN).where(run_table.c.idempotency.in_(bindparam("keys", expanding=True)))


class Past(NamedTuple):
    """What a new session begins with, ready to be written."""

    bodies: list[bytes]
    said: dict[int, str]
    """By `seq`, folded for searching."""


def past_of(messages: Sequence[Message]) -> Past:
    """Blocks."""
    added = [
        MessageAdded(
            message, seq=seq, id=f"{seq:08x}", parent_id=f"{seq - 1:08x}" if seq > 1 else None
        )
        for seq, message in enumerate(messages, 1)
    ]
    said = {entry.seq: searching.folded(text_of(entry.message)) for entry in added}
    return Past(list(map(msgspec.json.encode, added)), said)


class Submission(NamedTuple):
    run: dict[str, Any]
    new_session: Header | None
    workspace: str
    room: int
    """How many runs may be queued or running."""
    past: Past | None = None
    attachments: Sequence[str] = ()

    @property
    def size(self) -> int:
        past = (*self.past.bodies, *self.past.said.values()) if self.past else ()
        return len(self.run["job"]) + sum(map(len, past))


class Accepted(NamedTuple):
    run: RunInfo
    is_new: bool


def earlier(db: Connection, key: str, fingerprint: str) -> RunInfo | None:
    row = db.execute(_KEYED, {"keys": [key]}).first()
    if row and isinstance(found := _again(row._mapping, fingerprint), Refusal):
        raise found
    return runs.info_of(row._mapping) if row else None


def submit(db: Connection, batch: list[Submission]) -> list[Accepted | Refusal]:
    named = [one.run["session_id"] for one in batch if not one.new_session]
    known = leases.lock(db, named) if named else {}
    keys = [key for one in batch if (key := one.run["idempotency"])]
    used: dict[str, Any] = {}
    if keys:
        used = {row.idempotency: row._mapping for row in db.execute(_KEYED, {"keys": keys})}
    load = Counter[str](dict(db.execute(_LOAD).all()))
    outcomes: list[Accepted | Refusal] = []
    taken = []
    for one in batch:
        run = one.run
        if first := used.get(run["idempotency"]):
            outcomes.append(_again(first, run["fingerprint"]))
        elif not (one.new_session or run["session_id"] in known):
            outcomes.append(NotFound("session", run["session_id"]))
        elif one.attachments and (gone := attachments.missing(db, one.attachments)):
            outcomes.append(NotFound("attachment", gone))  # since the request was checked
        elif load.total() >= one.room:
            cause = f"The queue is full: {load.total():,} runs are queued or running."
            outcomes.append(TooMany(cause, "Try again shortly.", code="queue-full", retry_after=2))
        elif _is_greedy(load[run["owner"]], load.total(), one.room):
            cause = f"The queue is nearly full, and {load[run['owner']]:,} of its runs are yours."
            outcomes.append(TooMany(cause, "Try again shortly.", code="queue-full", retry_after=2))
        else:
            load[run["owner"]] += 1
            used |= {run["idempotency"]: run} if run["idempotency"] else {}
            taken.append(one)
            outcomes.append(Accepted(runs.info_of(run), True))
    if taken:
        _insert(db, taken)
    return outcomes


def submit_one(db: Connection, submission: Submission) -> RunInfo:
    (accepted,) = submit(db, [submission])
    if isinstance(accepted, Refusal):
        raise accepted
    return accepted.run


def _is_greedy(own: int, total: int, room: int) -> bool:
    """The last tenth of the queue is kept for callers who have under a hundredth of it."""
    return total >= room - room // 10 and own >= max(1, room // 100)


def _again(first: Any, fingerprint: str) -> Accepted | Refusal:
    if first["fingerprint"] == fingerprint:
        return Accepted(runs.info_of(first), False)
    cause = f"This idempotency key was used for another request, which made run {first['id']}."
    return Conflict(cause, "Use a new key.", code="idempotency-conflict")


def _insert(db: Connection, taken: list[Submission]) -> None:
    db.execute(insert(run_table), [one.run for one in taken])
    fresh = []
    for one in taken:
        run, header, workspace = one.run, one.new_session, one.workspace
        if one.attachments:
            attachments.note_use(db, run["id"], run["session_id"], one.attachments)
        first = {"title": run["title"], "agent": run["agent"]}
        if header and one.past:
            logs.create(db, header, run["owner"], workspace, one.past.bodies)
            searching.add_folded(db, header.id, one.past.said)
        if header and not one.past:
            queued = {"status": "queued", "due": run["created"]}
            fresh.append(logs.session_row(header, run["owner"], workspace) | first | queued)
        else:
            untitled = leases.UPDATE_SESSION.where(sessions.c.title == "")
            if run["agent"]:  # and so not a compaction
                db.execute(untitled, {"key": run["session_id"], **first})
            runs.schedule(db, run["session_id"], None)
    if fresh:
        db.execute(insert(sessions), fresh)

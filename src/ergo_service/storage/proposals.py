"""An index of the proposals that can still be applied."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, delete, insert, select, update

from ergo_runtime.events import Proposal
from ergo_runtime.permissions.policy import Tier

from ..callers import Caller
from ..errors import NotFound
from ..records import ACTIVE, RunInfo, Shown, moment
from . import leases, runs, submitting
from .submitting import Submission
from .tables import proposals
from .tables import runs as run_table

WITH_APPLIER = select(proposals, run_table.c.status.label("applier_status")).outerjoin(
    run_table, run_table.c.id == proposals.c.applier
)


class ProposalInfo(Shown, kw_only=True):
    """A call that a run in propose mode has left for a human to apply or drop."""

    id: str
    session_id: str
    run_id: str
    caller: str
    tool: str
    arguments: dict[str, Any]
    agents: tuple[str, ...]
    tier: Tier
    reason: str
    diff: str | None
    applying_run_id: str | None
    """The run that waits to apply it, if one does."""
    created_at: datetime


def info_of(row: Row[Any]) -> ProposalInfo:
    return ProposalInfo(
        **msgspec.structs.asdict(msgspec.json.decode(row.body, type=Proposal)),
        run_id=row.run_id,
        caller=row.owner,
        applying_run_id=row.applier if row.applier_status in ACTIVE else None,
        created_at=moment(row.created),
    )


def find(db: Connection, key: str, caller: Caller) -> ProposalInfo:
    row = db.execute(WITH_APPLIER.where(proposals.c.id == key)).first()
    if row is None or not caller.sees(row.owner):
        raise NotFound("open proposal", key)
    return info_of(row)


def add(db: Connection, run_id: str, made: Sequence[Proposal]) -> None:
    if run := runs.find(db, run_id):
        about = {"session_id": run.session_id, "run_id": run_id, "owner": run.owner}
        rows = [{"id": one.id, "body": msgspec.json.encode(one), **about} for one in made]
        db.execute(insert(proposals).values(created=time.time()), rows)


def use_up(db: Connection, key: str) -> None:
    db.execute(delete(proposals).where(proposals.c.id == key))


def void(db: Connection, session_id: str) -> None:
    db.execute(delete(proposals).where(proposals.c.session_id == session_id))


def queue(db: Connection, key: str, caller: Caller, submission: Submission) -> RunInfo:
    """Gives the run that applies it, which may have been queued before."""
    leases.lock(db, [submission.run["session_id"]])
    if (earlier := find(db, key, caller).applying_run_id) and (run := runs.find(db, earlier)):
        return runs.info_of(run._mapping)
    applier = submitting.submit_one(db, submission)
    db.execute(update(proposals).where(proposals.c.id == key).values(applier=applier.id))
    return applier

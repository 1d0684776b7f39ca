"""A run's row, and its moves from one status to the next. The session's row is locked for each."""

import os
import time
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, Row, bindparam, insert, select, update

from ergo_runtime.text import printable

from ..records import ACTIVE, Ending, Job, Kind, RunInfo, RunStatus, moment
from . import logs, outbox
from .database import touch
from .leases import UPDATE_SESSION
from .tables import approvals, runs

SHOWN = [column for column in runs.c if column.name != "job"]
UPDATE_RUN = update(runs).where(runs.c.id == bindparam("key"))
LISTED = runs.c.agent != ""
"""All but compactions."""
UNSETTLED = ("open", "decided")
_RUN = select(*SHOWN).where(runs.c.id == bindparam("key"))
_HEAD = (
    select(runs.c.id, runs.c.status, runs.c.wake)
    .where(runs.c.session_id == bindparam("key"), runs.c.status.in_(ACTIVE))
    .order_by(runs.c.number)
    .limit(1)
)
_ASKED = select(approvals.c.id, approvals.c.state).where(
    approvals.c.session_id == bindparam("key"), approvals.c.state.in_(UNSETTLED)
)


def find(db: Connection, run_id: str) -> Row[Any] | None:
    return db.execute(_RUN, {"key": run_id}).first()


def head(db: Connection, session_id: str) -> Any:
    """The run whose turn it is."""
    return db.execute(_HEAD, {"key": session_id}).first()


def is_overtaken(db: Connection, run: Row[Any]) -> bool:
    """Whether another run of its session is under way. To go first again would cancel that one."""
    begun = (runs.c.status == "running") | (runs.c.first_seq > 0)
    others = runs.c.session_id == run.session_id, runs.c.status.in_(ACTIVE), runs.c.id != run.id
    return db.execute(select(runs.c.id).where(*others, begun).limit(1)).first() is not None


def job_of(db: Connection, run_id: str) -> Job:
    body = db.scalars(select(runs.c.job).where(runs.c.id == run_id)).one()
    return msgspec.json.decode(body, type=Job)


def last_target(db: Connection, session_id: str) -> tuple[Kind, str] | None:
    """What the session's latest prompt went to."""
    query = select(runs.c.id).where(runs.c.session_id == session_id).order_by(runs.c.number.desc())
    jobs = (job_of(db, run_id) for run_id in db.scalars(query.limit(100)).all())
    return next(
        ((job.kind, job.target) for job in jobs if job.kind in ("agent", "graph", "model")), None
    )


def info_of(row: Any) -> RunInfo:
    """From a row's mapping."""
    ending = msgspec.json.decode(row["ending"], type=Ending) if row["ending"] else Ending()
    return RunInfo(
        **asdict(ending),
        **{name: row[name] for name in ("id", "session_id", "agent", "status", "title")},
        caller=row["owner"],
        metadata=msgspec.json.decode(row["notes"]),
        created_at=moment(row["created"]),
        updated_at=moment(row["updated"]),
        first_seq=row["first_seq"],
    )


def new_row(session_id: str, owner: str, job: Job, hooks: str, notes: bytes) -> dict[str, Any]:
    now, title = time.time(), printable(" ".join(job.prompt[:400].split()))[:200]
    return {
        **dict.fromkeys(("idempotency", "fingerprint", "ending", "first_seq")),
        "id": os.urandom(8).hex(),
        "session_id": session_id,
        "owner": owner,
        "agent": job.target,
        "title": title,
        "job": msgspec.json.encode(job),
        "hooks": hooks,
        "notes": notes,
        "status": "queued",
        "claims": 0,
        "cancel": False,
        "created": now,
        "updated": now,
    }


def move(
    db: Connection, run: Row[Any], status: RunStatus, ending: Ending | None = None, **more: Any
) -> RunInfo:
    wake = ending.retry_at.timestamp() if ending and ending.retry_at else None
    values = {"status": status, "ending": ending and msgspec.json.encode(ending), "wake": wake}
    values |= {"updated": time.time(), **more}
    db.execute(UPDATE_RUN, {"key": run.id, **values})
    schedule(db, run.session_id, status if run.agent else _last_status(db, run.session_id))
    info = info_of({**run._mapping, **values})
    if status != "queued":
        outbox.announce(db, run, "run.started" if status == "running" else f"run.{status}", info)
    return info


def _last_status(db: Connection, session_id: str) -> str | None:
    query = select(runs.c.status).where(runs.c.session_id == session_id, LISTED)
    status: str | None = db.scalar(query.order_by(runs.c.number.desc()).limit(1))
    return status


def schedule(db: Connection, session_id: str, otherwise: str | None) -> None:
    """Say when the session needs a worker. `otherwise` is its status if no run is active."""
    run, now = head(db, session_id), time.time()
    due = None if run is None or run.status == "paused" else run.wake or now
    status = run.status if run else otherwise
    db.execute(UPDATE_SESSION, {"key": session_id, "due": due, "status": status, "updated": now})
    touch(db, session_id)


def started(db: Connection, run_id: str, seq: int) -> None:
    if run := find(db, run_id):  # a program may use the store without the service
        db.execute(UPDATE_SESSION, {"key": run.session_id, "run_id": run_id, "agent": run.agent})
        move(db, run, "running", first_seq=seq)


def came_to_rest(db: Connection, run_id: str, status: RunStatus, ending: Ending) -> None:
    if not (run := find(db, run_id)):
        return
    states = _keep_approvals(db, run.session_id, {approval.id for approval in ending.approvals})
    may_go_on = status in ("paused", "throttled", "stopped")
    if may_go_on and (run.cancel or "decided" in states):  # which came while it ran
        move(db, run, "queued", claims=0, budget=None)
        return
    move(db, run, status, ending, claims=0, budget=None)
    if status == "completed":
        take_up_mail(db, run)


def take_up_mail(db: Connection, run: Row[Any]) -> None:
    """A message that came too late for a run that has completed starts the next one."""
    if not (mail := logs.waiting(db, run.session_id)) or head(db, run.session_id):
        return
    job = job_of(db, run.id)
    if job.kind in ("agent", "model"):
        text = mail[0].message.text
        job = replace(job, prompt=text, literal=True, attachments=(), parts=(), after=None)
        job = replace(job, plan=False)
        if run.mode:
            job = replace(job, policy=replace(job.policy, mode=run.mode))
        db.execute(insert(runs), new_row(run.session_id, run.owner, job, run.hooks, run.notes))
        logs.discard(db, run.session_id, mail[0].id)
        schedule(db, run.session_id, None)


def left_behind(db: Connection, session_id: str) -> None:
    """The conversation goes on from another entry, so a run that was under way is over."""
    _keep_approvals(db, session_id, set())
    db.execute(UPDATE_SESSION, {"key": session_id, "run_id": None})
    begun = runs.c.session_id == session_id, runs.c.status.in_(ACTIVE), runs.c.first_seq > 0
    for run in db.execute(select(*SHOWN).where(*begun)).all():
        move(db, run, "cancelled", Ending(error="The session went on from another entry."))
    touch(db, session_id)


def has_questions(db: Connection, session_id: str) -> bool:
    """Whether the log ends in a request whose decision it lacks."""
    return db.execute(_ASKED, {"key": session_id}).first() is not None


def _keep_approvals(db: Connection, session_id: str, waiting: set[str]) -> set[str]:
    """Void the others. Gives the states of those that stay."""
    asked = db.execute(_ASKED, {"key": session_id}).all()
    if gone := [row.id for row in asked if row.id not in waiting]:
        db.execute(update(approvals).where(approvals.c.id.in_(gone)).values(state="void"))
    return {row.state for row in asked if row.id in waiting}

"""What a caller may ask of a run that exists. A worker carries it out."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Row

from ergo_runtime.budget import Budget
from ergo_runtime.permissions.policy import Mode, stricter

from ..callers import Caller
from ..errors import Conflict, Forbidden, NotFound
from ..records import ACTIVE, WORKING, Ending, RunInfo
from . import leases, runs
from .database import touch


def visible(db: Connection, run_id: str, caller: Caller) -> Row[Any]:
    if not (run := runs.find(db, run_id)) or not caller.sees(run.owner):
        raise NotFound("run", run_id)
    return run


def _locked(db: Connection, run_id: str, caller: Caller) -> tuple[Row[Any], bool]:
    """Also whether the log ends in this run."""
    key = visible(db, run_id, caller).session_id
    session = leases.lock(db, [key]).get(key)
    return visible(db, run_id, caller), bool(session and session.run_id == run_id)


def cancel(db: Connection, run_id: str, caller: Caller) -> RunInfo:
    """A run that has ended stays as it is."""
    run, is_latest = _locked(db, run_id, caller)
    if run.status == "running":
        db.execute(runs.UPDATE_RUN, {"key": run_id, "cancel": True})
        touch(db, run.session_id)
    elif run.status in ACTIVE and not run.first_seq:
        return runs.move(db, run, "cancelled", Ending(error="The run was cancelled."))
    elif run.status in ACTIVE or (run.status == "stopped" and is_latest):
        return runs.move(db, run, "queued", cancel=True, claims=0)  # its log has to be closed
    return runs.info_of(run._mapping)


def resume(db: Connection, run_id: str, caller: Caller, budget: Budget | None) -> RunInfo:
    run, is_latest = _locked(db, run_id, caller)
    if run.status not in ("stopped", "throttled"):
        fix = "Answer its approvals." if run.status == "paused" else ""
        raise Conflict(f"Run {run_id} is {run.status}, not stopped.", fix, code="not-stopped")
    if (run.first_seq and not is_latest) or runs.is_overtaken(db, run):
        cause = f"The session has gone on since run {run_id} stopped."
        raise Conflict(cause, "Start a new run.", code="superseded")
    return runs.move(db, run, "queued", claims=0, budget=budget and msgspec.json.encode(budget))


def set_mode(db: Connection, run_id: str, caller: Caller, mode: Mode) -> RunInfo:
    run, _ = _locked(db, run_id, caller)
    if run.status not in ACTIVE:
        raise Conflict(f"Run {run_id} is {run.status}.", "Start a new run.", code="ended")
    if stricter(began := runs.job_of(db, run_id).policy.mode, mode) != mode:
        cause = f"The run began in {began}, and can't become looser."
        raise Forbidden(cause, "Give that mode to the next run.", code="beyond-ceiling")
    db.execute(runs.UPDATE_RUN, {"key": run_id, "mode": mode})
    touch(db, run.session_id)
    return runs.info_of(run._mapping)


def listening(db: Connection, run_id: str, caller: Caller) -> Row[Any]:
    """Raises unless a message in the session's inbox would reach this run."""
    run = visible(db, run_id, caller)
    if run.status not in ACTIVE:
        fix = f"Start a new run in session {run.session_id}."
        raise Conflict(f"Run {run_id} is {run.status}.", fix, code="ended")
    if (first := runs.head(db, run.session_id)) and first.id != run_id:
        cause = f"Run {run_id} waits for run {first.id}."
        raise Conflict(cause, "Send the message once it has started.", code="not-started")
    if runs.job_of(db, run_id).kind not in ("agent", "model"):
        raise Conflict(f"Run {run_id} is led by code, which reads no messages.", code="no-inbox")
    return run


def after_posting(db: Connection, run_id: str, caller: Caller) -> bool:
    """The run may have completed meanwhile. True if the session now needs a worker."""
    run, is_latest = _locked(db, run_id, caller)
    if run.status == "completed" and is_latest:
        runs.take_up_mail(db, run)
    return run.status not in WORKING

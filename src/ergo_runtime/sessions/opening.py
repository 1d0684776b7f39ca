"""Taking hold of a session, and the entries with which a run begins or goes on in it."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

import msgspec
from msgspec.structs import replace

from ..budget import Budget
from ..errors import InputError
from ..events import Decision, Event, Notice
from ..messages import UserMessage
from ..permissions.policy import Mode
from ..resources.large_teams import as_recorded
from ..status import Outcome
from ..text import json_value, well_formed
from . import entries
from .journal import Journal
from .session import UNDER_WAY, Session
from .store import Log, Store


@asynccontextmanager
async def open_journal(
    store: Store,
    session_id: str,
    emit: Callable[[Event], None],
    new_in: str | None,
    *,
    aside: bool = False,
) -> AsyncIterator[Journal]:
    """Hold the lease on a session, which is created if `new_in` gives its folder."""
    if new_in:
        header = entries.Header(
            format="ergo", version=entries.FORMAT_VERSION, id=session_id, cwd=new_in, aside=aside
        )
    lease = await (store.create(header) if new_in else store.acquire(session_id))
    try:
        log = Log(header) if new_in else await store.read(session_id)
        session = Session(log)
        for warning in log.warnings:
            emit(Notice(session.run_id, session.main.agents, 0, warning))
        journal = Journal(store, lease, session, emit)
        if attend := getattr(store, "attend", None):  # a store that indexes what it is given
            attend(lease, journal)
        yield journal
    finally:
        await store.release(lease)


async def begin_run(
    journal: Journal, spec: entries.RunSpec, prompt: UserMessage, run_id: str = ""
) -> None:
    session = journal.session
    if waiting := ", ".join(approval.id for approval in session.approvals):
        cause = f"Session {session.id} is waiting for you."
        raise InputError(cause, f"Approve, answer or deny {waiting} first.")
    spec = replace(spec, team=as_recorded(spec.team))
    # A spec holds every profile, which a long chat would repeat for each prompt.
    same = session.run_id and msgspec.json.encode(spec) == msgspec.json.encode(session.spec)
    first = entries.RunStarted(run_id or os.urandom(8).hex(), None if same else spec, prompt)
    await journal.record(session.main, first)
    for warning in () if same else spec.team.warnings:
        journal.emit(Notice(session.run_id, session.main.agents, 0, warning))


async def change_mode(journal: Journal, mode: Mode) -> None:
    session = journal.session
    if session.outcome.status in UNDER_WAY and mode != session.mode:
        await journal.record(session.main, entries.ModeChanged(mode))
        await journal.sync()


def decided(request: entries.ApprovalRequested, decision: Decision) -> entries.ApprovalDecided:
    """Raises for an answer that doesn't fit its question."""
    approved = decision.approved is True
    entry = entries.ApprovalDecided(
        request.call_id, request.seq, approved, well_formed(decision.reason), by=decision.by
    )
    if approved and request.question:
        from ..schema_check import misfit

        entry.answer = json_value(decision.answer)
        if fault := misfit(entry.answer, request.question.schema):
            cause = "needs an answer" if entry.answer is None else f"can't take that: {fault}"
            raise InputError(f"The question {cause}.", "Answer it, or decline.")
    elif approved and decision.always:
        if not request.rules:
            raise InputError("No rule can safely allow calls like this one.", "Approve it once.")
        entry.rules = request.rules
    return entry


def answers_to(
    session: Session, decisions: Mapping[str, Decision]
) -> list[tuple[int, entries.ApprovalDecided]]:
    """The entries for these decisions, each with its thread. Raises unless all can be taken."""
    waiting = {f"{session.id}-{request.seq}": request for *_, request in session.open_requests()}
    if unknown := decisions.keys() - waiting.keys():
        fix = "It may have been answered already."
        raise InputError(f"There is no open approval '{unknown.pop()}'.", fix)
    if session.outcome.status not in UNDER_WAY:
        raise InputError(f"The run in session {session.id} has ended.", "Start a new run in it.")
    return [(waiting[key].thread, decided(waiting[key], decisions[key])) for key in decisions]


async def reopen_run(
    journal: Journal, answers: list[tuple[int, entries.ApprovalDecided]], budget: Budget | None
) -> None:
    session = journal.session
    budget = None if budget is None else budget.over(session.budget)
    await journal.record(session.main, entries.StatusChanged(Outcome("running"), budget))
    for thread_id, answer in answers:
        await journal.record(session.threads[thread_id], answer)
    if answers:
        await journal.sync()

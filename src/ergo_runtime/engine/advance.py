"""Taking a run from where its log ends to where it ends or pauses. Every front end comes here."""

import asyncio
from typing import Any

from msgspec.structs import replace

from ..errors import StoreError
from ..events import Notice, Result
from ..sessions.entries import AgentFinished, MessageAdded, StatusChanged
from ..sessions.inbox import unread
from ..shapes import Shape
from ..status import Outcome
from ..text import well_formed
from .loop import run_agent
from .tree import Aborted, Paused, Tree


async def advance(tree: Tree, shape: Shape | None) -> Result:
    journal, session = tree.journal, tree.journal.session
    # A task of its own, so that a cancellation can't cut the closing entries short.
    work = asyncio.create_task(run_agent(tree, session.main, shape))
    watch = asyncio.create_task(tree.cancelled.wait())
    try:
        try:
            timed_out = await _wait(tree, work, watch)
        finally:
            watch.cancel()
            if work.cancel():
                tree.cancelled.set()
                await asyncio.wait((work,))
            await tree.cleanup.aclose()
        await journal.catch_up()  # before looking at what is open
        outcome = _outcome(work, tree, timed_out)
        if outcome.status == "paused" or (tree.halt and outcome.status == "stopped"):
            await _close_interrupted(tree)
        else:
            await _close_threads(tree, outcome)
        if outcome.status == "completed" and (cause := session.meter.unenforceable(tree.budget)):
            journal.emit(Notice(session.run_id, session.main.agents, 0, cause))
        await journal.record(session.main, StatusChanged(outcome))
        await journal.sync()
        return session.result(outcome, await unread(journal))
    except StoreError as error:
        text = f"{error} Then resume session {session.id}."
        return session.result(Outcome("failed", session.main.last_words, text))


async def _wait(tree: Tree, *tasks: asyncio.Task[Any]) -> bool:
    """Until one of the tasks is done. True if the budget's time ran out first."""
    while not any(task.done() for task in tasks):
        if tree.out_of_time():
            return True
        await asyncio.wait(tasks, timeout=tree.seconds_left(), return_when=asyncio.FIRST_COMPLETED)
    return False


def _outcome(work: asyncio.Task[Outcome], tree: Tree, timed_out: bool) -> Outcome:
    session = tree.journal.session
    last_words = session.main.last_words
    if work.cancelled() and not timed_out:
        return Outcome("cancelled", last_words, "The run was cancelled.")
    if work.cancelled() or isinstance(error := work.exception(), Paused):
        if tree.halt and not session.approvals:
            return replace(tree.halt, text=last_words)
        return Outcome("paused", last_words)
    if error is None:
        return work.result()
    if isinstance(error, Aborted):
        return Outcome("failed", last_words, error.cause, code=error.code)
    if isinstance(error, StoreError):
        raise error
    return Outcome("failed", last_words, well_formed(f"{type(error).__name__}: {error}"))


async def _close_interrupted(tree: Tree) -> None:
    """In a run that can go on, only the calls that the clock cut short get a result."""
    for thread in tree.journal.session.threads.values():
        for slot in list(thread.calls.values()):
            output = tree.partial_outputs.get(slot.call.id)
            if output is not None and slot.started and not (slot.children or slot.request):
                await tree.journal.record(thread, MessageAdded(slot.abandoned(output)))


async def _close_threads(tree: Tree, outcome: Outcome) -> None:
    """Give every call a result and every delegate an end, from the leaves up."""
    for thread in reversed(tree.journal.session.threads.values()):
        for slot in [slot for slot in thread.calls.values() if not slot.result]:
            result = slot.abandoned(tree.partial_outputs.get(slot.call.id, ""))
            await tree.journal.record(thread, MessageAdded(result))
        if thread.id and not thread.outcome:
            ended = Outcome(outcome.status, thread.last_words, outcome.error)
            await tree.journal.record(thread, AgentFinished(ended))

"""Advancing a session's next run until it ends or pauses. Every queue calls this."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
from msgspec.structs import replace

from ergo_runtime.budget import Budget
from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import ErgoError, StoreError
from ergo_runtime.events import Decision, Event, Notice, ToolFinished
from ergo_runtime.messages import text_of
from ergo_runtime.run import Run
from ergo_runtime.sessions.manage import switch
from ergo_runtime.sessions.session import Session
from ergo_runtime.shapes import shape_of
from ergo_runtime.text import excerpt

from .. import metrics
from ..errors import Unavailable
from ..hosting import Hosting
from ..records import Ending, Job, RunStatus
from ..storage import attachments, claiming, runs
from ..storage.claiming import Claim
from ..storage.holds import Hold
from ..storage.store import SqlStore
from .compacting import Compacting
from .lingering import linger
from .marking import WrongWorkspace
from .workspaces import Visit, Workspaces

MAX_CLAIMS = 20
"""Of a run that never comes to rest, as when it takes each of its workers down."""
_WORKSPACE_TRIES = 15
"""A second apart, for a worker that has the right volume."""
_ORDERS_SECONDS = 0.5
_LETTING_GO_SECONDS = 5

log = logging.getLogger("ergo.worker")


class Worker:
    def __init__(
        self,
        store: SqlStore,
        hosting: Callable[[], Hosting],
        workspaces: Workspaces,
        publish: Callable[[str, Event], None],
    ) -> None:
        self._store, self._database = store, store.database
        self._hosting, self._workspaces, self._publish = hosting, workspaces, publish
        self.running: dict[str, tuple[Run | Compacting, Hold]] = {}
        """By run id."""
        self._attempts: dict[asyncio.Task[float | None], Hold | None] = {}
        self._draining, self._ordered = asyncio.Event(), asyncio.Event()
        self._approver = partial(linger, store, self._draining.is_set)

    @property
    def draining(self) -> bool:
        return self._draining.is_set()

    async def until_draining(self) -> None:
        await self._draining.wait()

    async def advance(self, session_id: str) -> float | None:
        """Gives the seconds until the session needs a worker again, if it will.

        Cancelling this leaves the run going: only its user may cancel that.
        """
        if self.draining:
            return 0
        self._attempts[task := asyncio.create_task(self._advance(session_id))] = None
        task.add_done_callback(self._attempts.pop)
        return await asyncio.shield(task)

    async def _advance(self, session_id: str) -> float | None:
        asked_at, task = time.time(), asyncio.current_task()
        due: Claim | float | None = await self._database.batch(claiming.claim, session_id)
        if isinstance(claim := due, Claim):
            assert task
            hold = self._attempts[task] = self._store.holds.keep(claim.lease, asked_at)
            hold.borrowers.add(task)
            hold.empty_log = None if claim.session.seq else claim.header
            try:
                await self._attempt(claim, hold)
            finally:
                hold.lose()  # whatever went wrong, nothing of the run goes on without its lease
                due = await self._store.holds.give_back(claim.lease)
        assert not isinstance(due, Claim)
        return None if due is None else max(0, due - time.time())

    async def _attempt(self, claim: Claim, hold: Hold) -> None:
        row = claim.run
        about = _about(claim)
        if objection := _objection(claim):
            return await self._give_up(claim, *objection)
        if self.draining:  # since the claim was asked for
            return await self._put_back(claim, 0, counts=False)
        try:
            status = await (self._work(claim, hold) if row.agent else self._compact(claim, hold))
            log.info("run %s", status, extra=about | {"status": status})
        except Unavailable:
            raise
        except WrongWorkspace as error:
            log.warning("%s", error.cause, extra=about | {"code": error.code})
            if row.claims + 1 >= _WORKSPACE_TRIES:
                await self._give_up(claim, "stopped", _ending(error))
            else:  # while another worker is at work in the right one, there is hope
                is_in_use = time.time() - error.marked_at < _WORKSPACE_TRIES
                await self._put_back(claim, 1, counts=not is_in_use)
        except Exception as error:
            if hold.lost:
                return log.warning("run left to another worker", extra=about)
            known = isinstance(error, ErgoError)
            log.error("run can't go on: %s", error, extra=about, exc_info=not known)
            await self._give_up(claim, "failed", _ending(error))
        return None

    async def _work(self, claim: Claim, hold: Hold) -> str:
        has_begun = claim.run.first_seq
        async with self._visit(claim) as visit:
            run = await (self._resume(claim) if has_begun else self._start(claim))
            log.info("run resumed" if has_begun else "run started", extra=_about(claim))
            return await self._follow(claim, hold, run, visit)

    async def _compact(self, claim: Claim, hold: Hold) -> str:
        job = msgspec.json.decode(claim.run.job, type=Job)
        work = Compacting(self._hosting().runtime, hold, job)
        with self._minding(claim, hold, work):
            status, ending = await work.outcome()
        if hold.lost:
            return "interrupted"
        await self._give_up(claim, status, ending)
        return status

    @contextmanager
    def _minding(self, claim: Claim, hold: Hold, run: Run | Compacting) -> Iterator[None]:
        """It gets the lease, and the orders that came before it began or come meanwhile."""
        key = claim.run.id
        hold.borrowers.add(run.task)
        hold.on_loss = run.cancel  # it can write nothing now, so this only ends its processes
        if claim.run.cancel or hold.lost:
            run.cancel()
        if self.draining:
            run.suspend()
        self.running[key] = run, hold
        try:
            yield
        finally:
            if self.running.get(key, (None,))[0] is run:
                del self.running[key]

    def _visit(self, claim: Claim) -> AbstractAsyncContextManager[Visit]:
        if claim.run.cancel:  # its log can be closed anywhere
            return nullcontext(Visit())
        return self._workspaces.visit(claim.header.cwd, first=not claim.session.run_id)

    async def _start(self, claim: Claim) -> Run:
        row, hosting = claim.run, self._hosting()
        job = msgspec.json.decode(row.job, type=Job)
        if job.kind == "proposal":
            return hosting.runtime.apply(job.target, run_id=row.id)
        has_questions = partial(runs.has_questions, session_id=row.session_id)
        if claim.session.run_id and await self._database.read(has_questions):
            # The run before has stopped with a question open. This one goes on without it.
            await switch(self._store, row.session_id, claim.session.seq)
        if self._workspaces.confines(claim.header.cwd):
            job = replace(job, policy=replace(job.policy, inside_only=True))
        files = []
        if job.attachments:
            read = partial(attachments.parts, owner=row.owner, keys=job.attachments)
            files = await self._database.read(read)
        if job.output_schema is not None:  # so that `start` finds the verdict ready
            await in_thread(lambda: shape_of(job.output_schema))
        entry, options = hosting.entry(job), hosting.options(job, files)
        options |= {"session": row.session_id, "run_id": row.id, "cwd": claim.header.cwd}
        if job.after is not None:
            hosting.runtime.check(entry, job.prompt, **options)  # before the branch is left
            await switch(self._store, row.session_id, job.after)
        run: Run = hosting.runtime.start(entry, job.prompt, approver=self._approver, **options)
        return run

    async def _resume(self, claim: Claim) -> Run:
        row = claim.run
        budget = msgspec.json.decode(row.budget, type=Budget) if row.budget else None
        decisions = {} if row.cancel or not claim.decisions else await self._still_open(claim)
        runtime = self._hosting().runtime
        return runtime.resume(row.session_id, decisions, budget=budget, approver=self._approver)

    async def _still_open(self, claim: Claim) -> dict[str, Decision]:
        """One whose question is gone would stop the run each time. The next rest voids it."""
        session = Session(await self._store.read(claim.run.session_id))
        asked = {approval.id for approval in session.approvals}
        return {key: decision for key, decision in claim.decisions.items() if key in asked}

    async def _follow(self, claim: Claim, hold: Hold, run: Run, visit: Visit) -> str:
        row = claim.run
        visit.on_swap = run.suspend
        with self._minding(claim, hold, run):
            if row.mode:
                await run.set_mode(row.mode)
            async for event in run:
                self._publish(row.session_id, event)
                if isinstance(event, ToolFinished):
                    visit.changed.set()
                elif isinstance(event, Notice) and not _is_for_the_model(event, hold):
                    log.warning("%s", excerpt(event.text, 2000), extra=_about(claim))
        result = run.task.result()
        logged = hold.journal and hold.journal.session.outcome.status
        if result.status == "failed" and logged != "failed":  # so it is a write that has failed
            if not await self._database.read(partial(claiming.is_ours, claimed=claim)):
                hold.lose()
            if hold.lost or row.claims + 1 >= MAX_CLAIMS:
                raise StoreError(result.error or "The run's log can't be written.")
            soon = datetime.now(UTC) + timedelta(seconds=row.claims)
            await self._give_up(claim, "throttled", Ending(error=result.error, retry_at=soon))
            return "interrupted"
        metrics.run_outcomes.labels("throttled" if result.retry_at else result.status).inc()
        return result.status

    async def _give_up(self, claim: Claim, status: RunStatus, ending: Ending) -> None:
        give_up = partial(claiming.give_up, claimed=claim, status=status, ending=ending)
        if await self._database.write(give_up, patient=True):
            metrics.run_outcomes.labels(status).inc()

    async def _put_back(self, claim: Claim, seconds: float, *, counts: bool) -> None:
        await self._database.write(lambda db: claiming.put_back(db, claim, seconds, counts), True)

    def notice_orders(self) -> None:
        """Look now, rather than at the next interval."""
        self._ordered.set()

    async def obey_orders(self) -> None:
        """Cancellations and changes of mode, which any instance may have taken. Never returns."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ordered.wait(), _ORDERS_SECONDS)
            self._ordered.clear()
            with suppress(StoreError):
                for order in await self._database.read(claiming.orders) if self.running else ():
                    if (found := self.running.get(order.id)) and order.cancel:
                        found[0].cancel()
                    elif found:
                        with suppress(ErgoError):  # one run's fault holds up no other's order
                            await found[0].set_mode(order.mode)

    async def drain(self, seconds: float) -> None:
        """Runs stop at their next step. A step that outlasts the wait is left as after a crash."""
        self._draining.set()
        for run, _ in self.running.values():
            run.suspend()
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=seconds)
        for hold in filter(None, self._attempts.values()):
            hold.lose()
        if self._attempts:
            await asyncio.wait(self._attempts, timeout=_LETTING_GO_SECONDS)


def report_fault(session_id: str, error: Exception) -> None:
    about, known = {"session_id": session_id}, isinstance(error, StoreError)
    log.warning("can't advance: %s", error, extra=about, exc_info=not known)


def _is_for_the_model(notice: Notice, hold: Hold) -> bool:
    """Such a one may quote the conversation, which the process's log never has."""
    thread = hold.journal and hold.journal.session.threads.get(notice.thread)
    return bool(thread and notice.text in map(text_of, thread.messages[-8:]))


def _about(claim: Claim) -> dict[str, str]:
    return {"run_id": claim.run.id, "session_id": claim.run.session_id, "caller": claim.run.owner}


def _ending(error: Exception) -> Ending:
    code = error.code if isinstance(error, ErgoError) else "internal"
    return Ending(error=str(error) or type(error).__name__, error_code=code or None)


def _objection(claim: Claim) -> tuple[RunStatus, Ending] | None:
    row = claim.run
    if row.first_seq and claim.session.run_id != row.id:
        return "cancelled", Ending(error="The session has gone on without this run.")
    if row.cancel and not row.first_seq:
        return "cancelled", Ending(error="The run was cancelled.")
    if row.claims >= MAX_CLAIMS:
        cause = (
            f"{MAX_CLAIMS} workers in a row were lost on this run. Find out why, then resume it."
        )
        return "stopped", Ending(error=cause, error_code="workers-lost")
    return None

"""Advancing a session's next run until it ends or pauses. Every queue calls this."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec

from ergo_runtime.budget import Budget
from ergo_runtime.errors import ErgoError, StoreError
from ergo_runtime.events import Event
from ergo_runtime.run import Run
from ergo_runtime.sessions.manage import switch

from .. import metrics
from ..errors import Unavailable
from ..hosting import Hosting
from ..records import Ending, Job, RunStatus
from ..storage import attachments, claiming
from ..storage.claiming import Claim
from ..storage.holds import Hold
from ..storage.store import SqlStore
from .workspaces import Workspaces

MAX_CLAIMS = 20
"""Of a run that never comes to rest, as when it takes each of its workers down."""
_ORDERS_SECONDS = 0.5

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
        self.running: dict[str, tuple[Run, Hold]] = {}
        """By run id."""
        self.draining = False
        self._ordered = asyncio.Event()

    async def advance(self, session_id: str) -> float | None:
        """Gives the seconds until the session needs a worker again, if it will."""
        asked_at = time.time()
        due: Claim | float | None = asked_at
        if not self.draining:
            due = await self._database.batch(claiming.claim, session_id)
        if isinstance(claim := due, Claim):
            hold = self._store.holds.keep(claim.lease, asked_at)
            hold.borrowers.add(asyncio.current_task())
            hold.empty_log = None if claim.session.seq else claim.header
            try:
                await self._attempt(claim, hold)
            finally:
                due = await self._store.holds.give_back(claim.lease)
        assert not isinstance(due, Claim)
        return None if due is None else max(0, due - time.time())

    async def _attempt(self, claim: Claim, hold: Hold) -> None:
        row = claim.run
        about = {"run_id": row.id, "session_id": row.session_id, "caller": row.owner}
        if objection := _objection(claim):
            await self._give_up(claim, *objection)
            return
        try:
            if not row.cancel:
                await self._workspaces.enter(claim)
            run = await (self._resume(claim) if row.first_seq else self._start(claim))
            log.info("run resumed" if row.first_seq else "run started", extra=about)
            status = await self._follow(claim, hold, run)
            log.info("run %s", status, extra=about | {"status": status})
        except Unavailable:
            raise
        except Exception as error:
            if hold.lost:
                log.warning("run left to another worker", extra=about)
                return
            known = isinstance(error, ErgoError)
            log.error("run can't go on: %s", error, extra=about, exc_info=not known)
            code = getattr(error, "code", "") if known else "internal"
            ending = Ending(error=str(error) or type(error).__name__, error_code=code or None)
            # One that has begun keeps its work, and can be resumed once the cause is mended.
            await self._give_up(claim, "stopped" if row.first_seq else "failed", ending)

    async def _start(self, claim: Claim) -> Run:
        row, hosting = claim.run, self._hosting()
        job = msgspec.json.decode(row.job, type=Job)
        if job.kind == "proposal":
            return hosting.runtime.apply(job.target, run_id=row.id)
        files = []
        if job.attachments:
            read = partial(attachments.parts, owner=row.owner, keys=job.attachments)
            files = await self._database.read(read)
        entry, options = hosting.entry(job), hosting.options(job, files)
        options |= {"session": row.session_id, "run_id": row.id, "cwd": claim.header.cwd}
        if job.after is not None:
            hosting.runtime.check(entry, job.prompt, **options)  # before the branch is left
            await switch(self._store, row.session_id, job.after)
        run: Run = hosting.runtime.start(entry, job.prompt, **options)
        return run

    async def _resume(self, claim: Claim) -> Run:
        row = claim.run
        budget = msgspec.json.decode(row.budget, type=Budget) if row.budget else None
        decisions = {} if row.cancel else claim.decisions
        return self._hosting().runtime.resume(row.session_id, decisions, budget=budget)

    async def _follow(self, claim: Claim, hold: Hold, run: Run) -> str:
        row = claim.run
        hold.borrowers.add(run.task)
        hold.on_loss = run.cancel  # it can write nothing now, so this only ends its processes
        if row.cancel or hold.lost:
            run.cancel()
        if self.draining:
            run.suspend()
        if row.mode:
            await run.set_mode(row.mode)
        self.running[row.id] = run, hold
        try:
            async for event in run:
                self._publish(row.session_id, event)
                metrics.count_spending(event)
        finally:
            if self.running.get(row.id, (None,))[0] is run:
                del self.running[row.id]
        result = run.task.result()
        if hold.journal and hold.journal.session.outcome.status == "running":  # a write has failed
            if hold.lost or row.claims + 1 >= MAX_CLAIMS:
                raise StoreError(result.error or "The run's log can't be written.")
            soon = datetime.now(UTC) + timedelta(seconds=row.claims)
            await self._give_up(claim, "throttled", Ending(error=result.error, retry_at=soon))
            return "interrupted"
        metrics.run_outcomes.labels("throttled" if result.retry_at else result.status).inc()
        return result.status

    async def _give_up(self, claim: Claim, status: RunStatus, ending: Ending) -> None:
        await self._database.write(lambda db: claiming.give_up(db, claim, status, ending), True)
        metrics.run_outcomes.labels(status).inc()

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
                        await found[0].set_mode(order.mode)

    async def drain(self, seconds: float) -> None:
        """Runs stop at their next step. A step that outlasts the wait is left as after a crash."""
        self.draining = True
        for run, _ in self.running.values():
            run.suspend()
        if tasks := [run.task for run, _ in self.running.values()]:
            await asyncio.wait(tasks, timeout=seconds)
        for _, hold in list(self.running.values()):
            hold.lose()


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

"""Taking sessions from Temporal. It says when to look; the database's lease says who may work."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner
from temporalio.worker import Worker as Poller

from ..config import Config
from ..errors import NotFound
from ..storage.leases import LEASE_SECONDS
from .temporal_link import Link
from .temporal_workflow import ACTIVITY, SessionWorkflow
from .worker import Worker, report_fault

_BEAT = timedelta(seconds=1)
_RETRY_SECONDS = 2.0
_GOODBYE_SECONDS = 5

log = logging.getLogger("ergo.queue")


class TemporalWorker:
    def __init__(
        self, link: Link, config: Config, worker: Worker, wake: Callable[[str], Awaitable[None]]
    ) -> None:
        self._link, self._config, self._worker, self._wake = link, config, worker, wake
        self._poller: Poller | None = None

    async def serve(self) -> None:
        while not self._worker.draining:
            self._poller = self._new_poller()
            # Cancelling its own task would wait for a Temporal that may be down.
            polling = asyncio.create_task(self._poller.run())
            try:
                await asyncio.shield(polling)
            except Exception as error:
                log.error("Temporal has refused this worker: %s", error.__cause__ or error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def drain(self) -> None:
        leaving = self._poller and asyncio.create_task(self._poller.shutdown())
        await self._worker.drain(self._config.drain_seconds)
        if leaving:  # which tells Temporal that the runs can go on elsewhere
            await asyncio.wait([leaving], timeout=_GOODBYE_SECONDS)

    def _new_poller(self) -> Poller:
        return Poller(
            self._link.client,
            task_queue=self._link.task_queue,
            workflows=[SessionWorkflow],
            activities=[self._activity],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=self._config.concurrency,
            # No session sticks to a worker, which may be dead or have the wrong volume.
            max_cached_workflows=0,
            disable_eager_activity_execution=True,
            # Each open poll of a frozen worker swallows a task, until that times out.
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=_BEAT,
            graceful_shutdown_timeout=timedelta(seconds=self._config.drain_seconds),
            debug_mode=True,  # or a pause of this process counts as a workflow's deadlock
        )

    @activity.defn(name=ACTIVITY)
    async def _activity(self, session_id: str) -> float | None:
        """If Temporal gives up on it, it still sees the run through, and keeps its slot."""
        work, disowned = asyncio.create_task(self._advance(session_id)), False
        while not work.done():
            try:
                if not (await asyncio.wait([work], timeout=_BEAT.total_seconds()))[0]:
                    activity.heartbeat()
            except asyncio.CancelledError:
                disowned = True
        if disowned and work.result() is not None:
            await self._wake(session_id)
        return work.result()

    async def _advance(self, session_id: str) -> float | None:
        """It never raises: an error's text would go into Temporal's history."""
        try:
            wait = await self._worker.advance(session_id)
            if wait and wait <= LEASE_SECONDS and activity.info().attempt > 1:
                # The last worker's lease is running out. A timer could go to that worker again.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._worker.until_draining(), wait)
                wait = await self._worker.advance(session_id)
            return wait
        except NotFound:
            text = (
                "Temporal named a session that this worker's database lacks. Unless it was just"
                " deleted, this database is a copy: give it a --temporal-task-queue of its own."
            )
            log.warning(text, extra={"session_id": session_id})
            return None  # if its own database has work for it, a sweep starts it again
        except Exception as error:
            report_fault(session_id, error)
            return _RETRY_SECONDS

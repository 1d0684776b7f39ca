"""A session as Temporal knows it: an id, and how long to wait. The database knows the rest."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY, SIGNAL = "ergo-session-v1", "advance", "wake"
HEARTBEAT_TIMEOUT = timedelta(seconds=4)
"""It can be short: if it runs out on a worker that lives, the lease keeps the run where it is."""

_LONGEST_RUN = timedelta(days=30)
_AT_ONCE = RetryPolicy(initial_interval=timedelta(milliseconds=100), backoff_coefficient=1)
_LONGEST_HISTORY = 200


@workflow.defn(name=WORKFLOW, sandboxed=False)
class SessionWorkflow:
    """It lives while its session needs a worker. A change to its steps needs a new name."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=SIGNAL)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, session_id: str) -> None:
        while not _is_long():
            self._woken = False
            advancing: asyncio.Task[float | None] = workflow.start_activity(
                ACTIVITY,
                session_id,
                start_to_close_timeout=_LONGEST_RUN,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_AT_ONCE,
            )
            # Wake-ups lengthen the history during a long run too. The run outlives its activity.
            await workflow.wait_condition(lambda: advancing.done() or _is_long())  # noqa: B023
            if not advancing.done():
                break
            # Temporal refuses an end that has missed a signal, and this is then run again.
            if (wait := advancing.result()) is None and not self._woken:
                return
            if wait:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=wait)
        workflow.continue_as_new(session_id)


def _is_long() -> bool:
    return workflow.info().get_current_history_length() > _LONGEST_HISTORY

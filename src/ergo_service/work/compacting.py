"""A summary that a caller has asked for. It has a run's row, but is no run in the log."""

import asyncio

from ergo_runtime.errors import InputError, ProviderError
from ergo_runtime.runtime import Runtime
from ergo_runtime.spend import total

from ..records import Ending, Job, RunStatus
from ..storage.holds import Hold


class Compacting:
    """It takes a worker's orders as a run does."""

    def __init__(self, runtime: Runtime, hold: Hold, job: Job) -> None:
        self._hold = hold
        self.task = asyncio.create_task(self._summarise(runtime, job))

    def cancel(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()

    def suspend(self) -> None:
        """It is all one step."""

    async def set_mode(self, _: object) -> None:
        """It calls no tool."""

    async def outcome(self) -> tuple[RunStatus, Ending]:
        await asyncio.wait([self.task])
        if self.task.cancelled():
            return "cancelled", Ending(error="The summary was cancelled.")
        return self.task.result()

    async def _summarise(self, runtime: Runtime, job: Job) -> tuple[RunStatus, Ending]:
        from ergo_runtime.compaction import compact

        session_id, budget = self._hold.lease.session_id, job.budget
        try:
            async with asyncio.timeout(budget.seconds):
                done = await compact(runtime, session_id, job.prompt, budget=budget)
        except ProviderError as error:
            return "failed", Ending(error=str(error), error_code="model-failed")
        except InputError as error:
            return "failed", Ending(error=str(error), error_code=error.code or None)
        except TimeoutError:
            cause = f"The summary took more than the budget's {budget.seconds:g} s."
            return "failed", Ending(error=cause, error_code="budget")
        assert self._hold.journal
        spent = total(self._hold.journal.session.meter.spend.values())
        sizes = {"tokensBefore": done.tokens_before}
        return "completed", Ending(
            text=done.summary, output=sizes, usage=spent.usage, cost=spent.cost
        )

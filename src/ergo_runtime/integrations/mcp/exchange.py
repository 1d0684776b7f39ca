"""One request in flight: its clock, its progress, and what the server asks meanwhile."""

import asyncio
import time
from contextvars import ContextVar

from ...errors import ToolError
from ...tools.context import ToolContext
from .answers import Answers
from .content import Json

LONGEST = 30
"""Progress keeps a request alive for this many timeouts."""
_FREE_REPORTS, _REPORTS_A_SECOND = 100, 10

CURRENT: ContextVar["Exchange | None"] = ContextVar("mcp_exchange", default=None)
"""The HTTP transport runs a request, and what comes back on its stream, in the sender's context."""


class Exchange:
    def __init__(
        self, timeout: float, answers: Answers | None = None, context: ToolContext | None = None
    ) -> None:
        self.timeout, self.answers, self.context = timeout, answers, context
        self.session = context.idempotency_key.rpartition(":")[0] if context else ""
        self.clock: asyncio.Timeout | None = None
        """Set while it is in flight."""
        self.status, self.in_session = 0, False
        """Of its latest HTTP request: the response's, and whether it bore a session's id."""
        self.fault: BaseException | None = None
        """The run's own, met while answering the server."""
        self.answering: list[asyncio.Task[Json]] = []
        self._turn = asyncio.Lock()
        self._began, self._reports, self._overlong = time.monotonic(), 0, False

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        age = time.monotonic() - self._began
        if not self._turn.locked():
            self._overlong = age >= self.timeout * (LONGEST - 1)
            if not self._overlong:
                self._wind(self.timeout)
        if self.context and self.clock and self._reports < _FREE_REPORTS + age * _REPORTS_A_SECOND:
            self._reports += 1
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            self.context.progress(f"{count} {message or ''}".rstrip() + "\n")

    def lateness(self) -> str:
        """Why its clock ran out."""
        if self._overlong:
            longest = f"{self.timeout * LONGEST:g} seconds, which is {LONGEST} times its `timeout`"
            return f"It reported progress, but gave no answer in {longest}."
        return f"It gave no answer in {self.timeout:g} seconds."

    async def answer(self, method: str, params: Json) -> Json:
        """In a task that the request's end cancels, so that no question outlives its call."""
        task = asyncio.create_task(self._answer(method, params))
        self.answering.append(task)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise ToolError("The call has ended.")
        return task.result()

    async def _answer(self, method: str, params: Json) -> Json:
        assert self.answers
        async with self._turn:
            self._wind(None)
            since = time.monotonic()
            try:
                return await self.answers.live(method, params)
            except ToolError as refusal:
                self.answers.remarks.append(str(refusal))
                raise
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # it must not end the connection, which others share
                self.fault = error
                raise ToolError("The client failed.") from None
            finally:
                self._began += time.monotonic() - since
                self._wind(self.timeout)

    def _wind(self, seconds: float | None) -> None:
        if self.clock and not self.clock.expired():
            now = asyncio.get_running_loop().time()
            self.clock.reschedule(None if seconds is None else now + seconds)

"""A turn: how it is cancelled, and what the client is told of its end."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from ergo_runtime.errors import RunFailed
from ergo_runtime.events import Decision, Result
from ergo_runtime.run import Run

from .wire import Json

END_TURN: Json = {"stopReason": "end_turn"}
_REASONS = {"completed": "end_turn", "cancelled": "cancelled", "refused": "refusal"}
_LIMITS: dict[str | None, str] = {"turns": "max_turn_requests", "tokens": "max_tokens"}


class Turn:
    def __init__(self, work: Callable[["Turn"], Coroutine[Any, Any, Json]]) -> None:
        self.run: Run | None = None
        self.cancelled = self._left = False
        self._request: asyncio.Task[Decision | None] | None = None
        self.task = asyncio.create_task(work(self))

    def cancel(self) -> None:
        """Through the run if there is one, so that its last events are still shown."""
        self.cancelled = True
        (self.run or self.task).cancel()

    async def ask(self, request: Coroutine[Any, Any, Decision | None]) -> Decision | None:
        if self._left:
            return request.close()
        self._request = asyncio.create_task(request)
        try:
            return await self._request
        except asyncio.CancelledError:
            if self.cancelled or not self._left:
                raise
            return None
        finally:
            self._request = None

    def leave_open(self) -> bool:
        """Nobody will answer any more. True if a request was waiting."""
        self._left = True
        return bool(self._request and self._request.cancel())

    async def response(self) -> Json:
        try:
            await asyncio.wait([self.task])
        except asyncio.CancelledError:  # by $/cancel_request
            self.cancel()
            await asyncio.wait([self.task])
        if self.cancelled and (self.task.cancelled() or self.task.exception()):
            return {"stopReason": "cancelled"}
        return self.task.result() | ({"stopReason": "cancelled"} if self.cancelled else {})


def response_to(result: Result) -> Json:
    """Raises for an end that the protocol has no reason for."""
    reason = _LIMITS.get(result.limit) or _REASONS.get(result.status)
    if result.status == "paused":
        fix = "Type /resume to be asked again, or see `ergo approvals`."
        raise RunFailed("The run waits for an answer that the editor didn't give.", fix)
    if reason is None:
        fix = "Then go on with /resume." if result.retry_at else ""
        raise RunFailed(result.error or result.status, fix, code=result.error_code or "")
    if not (usage := result.usage):
        return {"stopReason": reason}
    counts = {
        "totalTokens": usage.total,
        "inputTokens": usage.input,
        "outputTokens": usage.output,
        "cachedReadTokens": usage.cache_read,
        "cachedWriteTokens": usage.cache_write,
    }
    return {"stopReason": reason, "usage": counts}

"""A call's progress notifications."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from mcp.server.session import ServerSession

from ergo_runtime import events

from ..views import wording
from ..views.steps import Steps

_HEARTBEAT = 10.0
"""Seconds. Many clients give up on a call that is silent for a minute."""
_CHATTER_GAP = 0.5


class Progress:
    def __init__(self, session: ServerSession) -> None:
        self._session, self._steps = session, Steps()
        self._count, self._message, self._sent_at = 0, "", 0.0
        self._turn = asyncio.Lock()  # the numbers must arrive in order

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        beat = asyncio.create_task(self._beat())
        try:
            yield
        finally:
            beat.cancel()

    async def show(self, event: events.Event) -> None:
        chatter = isinstance(event, (events.TextDelta, events.ThinkingDelta, events.ToolProgress))
        if chatter and time.monotonic() - self._sent_at < _CHATTER_GAP:
            return
        if message := _message(self._steps.named(event)):
            self._message = message
            await self._send()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT)
            await self._send()

    async def _send(self) -> None:
        async with self._turn:
            self._count, self._sent_at = self._count + 1, time.monotonic()
            await self._session.report_progress(self._count, message=self._message)


def _message(event: events.Event) -> str | None:
    match event:
        case events.RunStarted() | events.RunResumed():
            text = f"at work in session {event.session_id}"
        case events.AgentStarted():
            text = "started"
        case events.AgentFinished():
            text = event.status
        case events.TextDelta():
            text = "writing"
        case events.ThinkingDelta():
            text = "thinking"
        case events.ToolStarted():
            text = wording.call_summary(event.call)
        case events.ToolProgress() | events.Notice():
            text = event.text
        case events.ApprovalRequested():
            text = f"{event.approval.tool} waits for the user"
        case events.AttemptFailed():
            text = event.error
        case events.ModelChanged():
            text = wording.switch_notice(event)
        case _:
            return None
    return wording.one_line(f"{' > '.join(event.agents)}: {text}", 300)

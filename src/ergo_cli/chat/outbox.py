"""What was typed while the chat was busy, until the agent has read it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from ergo_agent.views.wording import one_line
from ergo_runtime.errors import ErgoError
from ergo_runtime.run import Run
from ergo_runtime.sessions.store import Store

from ..output import note

_SHOWN = 4


@dataclass(eq=False)
class _Message:
    text: str
    kind: str
    id: str = ""
    """Its id in the session's inbox, while it is there."""


class Outbox:
    def __init__(self) -> None:
        self._messages: list[_Message] = []
        self._delivered: set[str] = set()
        self._posting: asyncio.Task[None] | None = None

    def send(self, run: Run, text: str, *, follow_up: bool) -> None:
        message, earlier = _Message(text, "follow-up" if follow_up else "steering"), self._posting

        async def post() -> None:
            if earlier:  # in the order of typing
                await earlier
            try:
                message.id = await (run.follow_up if follow_up else run.steer)(text)
            except ErgoError as error:
                message.kind = "next"
                note(f"Kept for after the run: {error}")
            self._drop_delivered()

        self._messages.append(message)
        self._posting = asyncio.create_task(post())

    def hold(self, text: str) -> None:
        self._messages.append(_Message(text, "next"))

    def delivered(self, message_id: str) -> None:
        self._delivered.add(message_id)
        self._drop_delivered()

    async def recall(self, store: Store, session: str) -> None:
        """Once a run is over, take what it didn't read out of the inbox."""
        if self._posting:
            await self._posting
        for message in self._messages:
            if message.id:
                with suppress(ErgoError):
                    await store.discard(session, message.id)
            message.id, message.kind = "", "next"

    def take_next(self) -> str:
        return self._messages.pop(0).text if self._messages else ""

    def take_all(self) -> list[str]:
        texts, self._messages = [message.text for message in self._messages], []
        return texts

    def lines(self) -> list[str]:
        lines = [f"  {m.kind}: {one_line(m.text)}" for m in self._messages[-_SHOWN:]]
        more = len(self._messages) - _SHOWN
        return [f"  … {more} more", *lines] if more > 0 else lines

    def _drop_delivered(self) -> None:
        self._messages = [m for m in self._messages if m.id not in self._delivered]

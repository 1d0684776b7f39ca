"""An agent's requests as calls in the log, one at a time, and those that the log has answered."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from ...concurrency import in_thread
from ...engine.agent import Agent
from ...engine.calls import settle_calls
from ...messages import AssistantMessage, Message, Text, Thinking, ToolCall, ToolResult
from ...sessions.entries import MessageAdded, Noted
from ...sessions.session import PROGRAM
from .pipes import Fault

MAX_CALLS = 10_000
_HELD, _HANDED = "external-held", "external-handed"
_RAN_BEFORE = (
    "Not run: this command was already run before your turn was interrupted. "
    "If it really must run again, ask once more."
)


async def settle_alone(agent: Agent) -> None:
    """The call that a pause or a crash left open. Its result is kept for when the agent asks."""
    calls = list(agent.thread.calls)
    await settle_calls(agent)
    for call_id in calls:
        await agent.tree.journal.record(agent.thread, Noted(_HELD, call_id))


def answered(messages: Sequence[Message]) -> list[tuple[ToolCall, ToolResult]]:
    calls = {b.id: b for m in messages for b in m.content if isinstance(b, ToolCall)}
    results = (m for m in messages if isinstance(m, ToolResult) and m.tool_call_id in calls)
    return [(calls[result.tool_call_id], result) for result in results]


class Ledger:
    def __init__(self, agent: Agent, take_words: Callable[[], list[Text | Thinking]]) -> None:
        self._agent, self._take_words = agent, take_words
        self._turn, self._waiting, self._count = asyncio.Lock(), 0, 0
        self.closed = False
        self.wanted = asyncio.Event()
        """Set while a request waits for another to end."""
        notes = agent.tree.journal.session.notes
        held = {*notes.get(_HELD, ())} - {*notes.get(_HANDED, ())}
        past = answered(agent.thread.messages) if held else []
        self._held = [(call, result) for call, result in past if call.id in held]
        self._ran: list[dict[str, Any]] = []

    def resume(self, messages: Sequence[Message]) -> None:
        """Take note of the commands of a turn that was interrupted."""
        self._ran = [
            call.arguments
            for call, result in answered(messages)
            if call.name == "bash" and not (result.details or {}).get("withheld")
        ]

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """A thread has one reply open at a time."""
        self._waiting += 1
        if self._waiting > 1:
            self.wanted.set()
        try:
            async with self._turn:
                if self.closed or self._agent.thread.calls:  # a new reply would end an open call
                    raise asyncio.CancelledError
                if self._waiting == 1:
                    self.wanted.clear()
                yield
        finally:
            self._waiting -= 1

    async def recall(self, name: str, arguments: dict[str, Any]) -> ToolResult | None:
        """The result of this very request, if it was settled while the agent was away. Once."""
        for call, result in self._held:
            if (call.name, call.arguments) == (name, arguments):
                await self._use_up(call)
                return result
        return None

    async def settle(self, name: str, arguments: dict[str, Any], refusal: str = "") -> ToolResult:
        """Through the gate, unless it is refused. Raises `Paused` if nobody decides."""
        agent, journal = self._agent, self._agent.tree.journal
        self._count += 1
        if self._count > MAX_CALLS:
            raise Fault(f"made over {MAX_CALLS:,} requests for one prompt.")
        if name == "bash" and not refusal and await self._is_repeat(arguments):
            refusal = _RAN_BEFORE
        call = ToolCall(name, arguments, f"call_{os.urandom(12).hex()}")
        reply = AssistantMessage([*self._take_words(), call], model=PROGRAM)
        await journal.record(agent.thread, MessageAdded(reply))
        slot = agent.thread.calls[call.id]
        if refusal:
            await journal.record(agent.thread, MessageAdded(slot.failure(refusal, withheld=True)))
        else:
            await settle_calls(agent)
        if slot.started and slot.started.tier != "read_only":
            for earlier, _ in list(self._held):
                if earlier.name in ("read", "write", "bash"):  # its result may be out of date
                    await self._use_up(earlier)
        assert slot.result
        return slot.result

    async def _is_repeat(self, arguments: dict[str, Any]) -> bool:
        if arguments not in self._ran:
            return False
        self._ran = [other for other in self._ran if other != arguments]
        gate, bash = self._agent.gate, self._agent.tools["bash"]
        return (await in_thread(lambda: gate.judge(bash, arguments))).tier != "read_only"

    async def _use_up(self, call: ToolCall) -> None:
        self._held = [each for each in self._held if each[0] is not call]
        await self._agent.tree.journal.record(self._agent.thread, Noted(_HANDED, call.id))
        await self._agent.tree.journal.sync()

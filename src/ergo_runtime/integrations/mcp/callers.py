"""Whose call a server is asking about. Older protocols don't say, and runs share a server."""

import asyncio
import time

from ...errors import ToolError
from .exchange import CURRENT, Exchange

_AMBIGUOUS = (
    "The server asked for input, and was refused: it was also working for another run, and its "
    "protocol doesn't say for which it asked. From now on, runs take turns at it."
)


class Callers:
    def __init__(self) -> None:
        self.open: list[Exchange] = []
        self._take_turns = False
        self._given_up: dict[str, float] = {}
        """By session, until when the server may still be at work on an abandoned call."""
        self._left = asyncio.Event()

    async def turn_for(self, exchange: Exchange) -> None:
        while self._take_turns and exchange.answers and self._others(exchange.session):
            self._left.clear()
            await self._left.wait()

    def leave(self, exchange: Exchange, *, abandoned: bool) -> None:
        self.open.remove(exchange)
        self._left.set()
        if abandoned and exchange.answers:
            now = time.monotonic()
            self._given_up = {key: end for key, end in self._given_up.items() if end > now}
            self._given_up[exchange.session] = now + exchange.timeout

    async def none_left(self) -> None:
        while self.open:
            self._left.clear()
            await self._left.wait()

    def asked_for(self) -> Exchange:
        """A guess could show one user's question to another, so there is none."""
        calls = [exchange for exchange in self.open if exchange.answers]
        if (known := CURRENT.get()) and known.answers:
            calls = [known] if known in calls else []
        elif calls:
            self._take_turns = True
            session, now = calls[0].session, time.monotonic()
            strays = [key for key, end in self._given_up.items() if end > now and key != session]
            if strays or self._others(session):
                for call in calls:
                    assert call.answers
                    call.answers.remarks.append(_AMBIGUOUS)
                raise ToolError("We can't tell which of several users this is for. Try again.")
        if not calls:
            raise ToolError("No call is under way that this could be for.")
        return calls[-1]

    def _others(self, session: str) -> bool:
        return any(exchange.answers and exchange.session != session for exchange in self.open)

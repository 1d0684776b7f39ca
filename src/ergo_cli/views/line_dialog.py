"""Asking on the terminal a line at a time, without blocking the run."""

import asyncio
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from ergo_agent.views.literal import Row, as_text

from ..output import note

_QUIET_SECONDS = 0.1


class LineDialog:
    def size(self) -> tuple[int, int]:
        columns, lines = os.get_terminal_size(2)
        return columns or 80, lines or 24

    def put(self, rows: Iterable[Row]) -> None:
        note(as_text(rows, 2))

    async def read(self, prompt: str) -> str | None:
        import termios

        try:
            # What was typed before is no answer, nor is the rest of a paste that is still arriving.
            while await _readable(_QUIET_SECONDS):
                termios.tcflush(0, termios.TCIFLUSH)
            termios.tcflush(0, termios.TCIFLUSH)
            print(prompt, end="", file=sys.stderr, flush=True)
            await _readable(None)
            line = os.read(0, 4096).decode(errors="replace")
            if not line:
                note("")
        except (termios.error, OSError):  # the terminal is gone
            return None
        return line or None


async def _readable(seconds: float | None) -> bool:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await ready.wait()
    finally:
        loop.remove_reader(0)
    return ready.is_set()

"""A shutdown that can be asked for from anywhere, and that nothing can hold up for long."""

import asyncio
import os
import threading
from contextlib import suppress


class Ending:
    """`grace` is the seconds for the runs to end, and to record that."""

    def __init__(self, grace: float = 5) -> None:
        self._loop, self._grace = asyncio.get_running_loop(), grace
        self._asked = asyncio.Event()
        self._deadline: threading.Timer | None = None

    def begin(self) -> None:
        """For any thread, or a signal handler."""
        self.start_clock()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._asked.set)

    def start_clock(self) -> None:
        """In a thread, since a careless tool may block the loop, or not take no for an answer."""
        if self._deadline is None:
            self._deadline = threading.Timer(self._grace, _give_up)
            self._deadline.daemon = True
            self._deadline.start()

    async def wait(self) -> None:
        await self._asked.wait()


def _give_up() -> None:
    with suppress(OSError):
        os.write(2, b"error: A tool did not end when it was cancelled. Leaving without it.\n")
    os._exit(1)

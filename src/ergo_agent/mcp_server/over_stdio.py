"""The stdio transport. Unlike the SDK's own reader, it can be interrupted."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, cast

import anyio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ergo_runtime.concurrency import in_thread
from ergo_runtime.errors import InputError

from ..ending import Ending
from ..stdio import Channel, Overlong
from .server import MAX_MESSAGE_BYTES

_LINGER = 0.2
"""Seconds, so that quick requests that were piped in just before the end get their replies."""


async def serve_stdio(server: Server[Any], channel: Channel, ending: Ending) -> None:
    """Until the input ends, the output closes or `ending` begins."""
    reader, writer = _Reader(channel, ending), _Writer(channel, ending)

    async def serve() -> None:
        async with stdio_server(cast(Any, reader), cast(Any, writer)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
        ending.begin()

    # Cancelling only the SDK's outermost task would break the streams under the others.
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve)
        await ending.wait()
        tasks.cancel_scope.cancel()
    if reader.overflowed:  # its id is unknown, so only closing tells the client that it failed
        cause = f"A message from the client is larger than {MAX_MESSAGE_BYTES >> 20} MiB."
        raise InputError(cause, "Put the text in a file for the agent to read.")


class _Reader:
    def __init__(self, channel: Channel, ending: Ending) -> None:
        self._channel, self._ending = channel, ending
        self._lines: asyncio.Queue[bytes] = asyncio.Queue(1)
        self.overflowed = False

    async def __aiter__(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._read, args=(loop,), daemon=True).start()
        while line := await self._lines.get():
            yield line.decode("utf-8-sig", "replace")
        await asyncio.sleep(_LINGER)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        def hand_over(line: bytes) -> None:
            asyncio.run_coroutine_threadsafe(self._lines.put(line), loop).result()

        with suppress(CancelledError, RuntimeError):  # the server has ended first
            for line in self._channel.lines(MAX_MESSAGE_BYTES):
                if isinstance(line, Overlong):
                    self.overflowed = True
                    break
                hand_over(line)
            self._ending.start_clock()
            hand_over(b"")


class _Writer:
    def __init__(self, channel: Channel, ending: Ending) -> None:
        self._channel, self._ending = channel, ending

    async def write(self, text: str) -> None:
        try:
            await in_thread(lambda: self._channel.write(text.encode()))
        except OSError:  # the client has gone
            self._ending.begin()

    async def flush(self) -> None:
        """Nothing is buffered."""

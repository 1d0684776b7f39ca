"""The stdio transport. The SDK's own reader has no limit on a line, and can't be interrupted."""

import asyncio
import os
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
from .server import MAX_MESSAGE_BYTES

_LINGER = 0.2
"""Seconds, so that quick requests that were piped in just before the end get their replies."""


async def serve_stdio(server: Server[Any], source: int, sink: int, ending: Ending) -> None:
    """On these descriptors, until the input ends, the output closes or `ending` begins."""
    reader, writer = _Reader(source, ending), _Writer(sink, ending)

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
    def __init__(self, descriptor: int, ending: Ending) -> None:
        self._descriptor, self._ending = descriptor, ending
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
            with suppress(OSError), open(self._descriptor, "rb", 1 << 16, closefd=False) as file:
                while line := file.readline(MAX_MESSAGE_BYTES + 1):
                    if len(line) > MAX_MESSAGE_BYTES:
                        self.overflowed = True
                        break
                    hand_over(line)
            self._ending.start_clock()
            hand_over(b"")


class _Writer:
    def __init__(self, descriptor: int, ending: Ending) -> None:
        self._descriptor, self._ending = descriptor, ending

    async def write(self, text: str) -> None:
        try:
            await in_thread(lambda: self._write(memoryview(text.encode())))
        except OSError:  # the client has gone
            self._ending.begin()

    async def flush(self) -> None:
        """Nothing is buffered."""

    def _write(self, rest: memoryview) -> None:
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

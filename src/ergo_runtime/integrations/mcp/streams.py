"""The two ends that the SDK's dispatcher works on, for a child process or over HTTP."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context
from typing import Self

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCNotification, JSONRPCRequest, jsonrpc_message_adapter

from ...errors import ToolError
from ...text import json_value
from ...tools.duplex import lines_of, start_duplex
from ...tools.processes import Child
from .config import ServerConfig

MAX_MESSAGE_BYTES = 64 << 20
TOO_LARGE = f"It sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB."
FLOOD, _FLOOD_SECONDS = 20_000, 10
"""This many messages with no answer among them, in that time."""
_GRACE = 0.5

Item = SessionMessage | Exception


class _End:
    async def aclose(self) -> None:
        pass

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class Inflow(_End):
    """What a server sends. Junk and log messages stop here, and a flood ends it."""

    def __init__(
        self,
        items: AsyncIterator[Item],
        tools_changed: Callable[[], None],
        ended: Callable[[str], None],
    ) -> None:
        self._items, self._tools_changed, self._ended = items, tools_changed, ended
        self._unasked, self._since = 0, 0.0
        self.junk = False
        """Whether there has been any since the last answer."""

    @property
    def last_context(self) -> Context | None:
        return getattr(self._items, "last_context", None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        try:
            return await self.receive()
        except StopAsyncIteration:
            self._ended("It closed the connection.")
            raise
        except ToolError as fault:
            self._ended(str(fault))
            raise StopAsyncIteration from None

    async def receive(self) -> Item:
        while True:
            item = await anext(self._items)
            if isinstance(item, Exception):
                self.junk = True
                self._count()
                continue
            if not isinstance(item.message, JSONRPCNotification | JSONRPCRequest):
                self._unasked, self.junk = 0, False
                return item
            self._count()
            if item.message.method == "notifications/tools/list_changed":
                self._tools_changed()
            elif item.message.method != "notifications/message":
                return item

    def _count(self) -> None:
        if not self._unasked or time.monotonic() - self._since > _FLOOD_SECONDS:
            self._unasked, self._since = 0, time.monotonic()
        self._unasked += 1
        if self._unasked > FLOOD:
            what = "lines that are not MCP" if self.junk else "messages that answer nothing"
            raise ToolError(f"It flooded us with over {FLOOD:,} {what}.")


class Stdin(_End):
    def __init__(self, pipe: asyncio.WriteTransport) -> None:
        self._pipe = pipe

    async def send(self, item: SessionMessage, /) -> None:
        if self._pipe.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            raise anyio.BrokenResourceError
        if not self._pipe.is_closing():  # then its exit, which says more, ends the request
            line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            self._pipe.write(f"{line}\n".encode())


@asynccontextmanager
async def child_streams(
    config: ServerConfig, cwd: str, env: Mapping[str, str]
) -> AsyncIterator[tuple[AsyncIterator[Item], Stdin, Child]]:
    """The SDK's own has no cap on a line, and leaves processes behind if we are killed."""
    argv = [config.command or "", *config.args]
    async with AsyncExitStack() as stack:
        try:
            child, pipe = await start_duplex(stack, argv, cwd, env)
        except (OSError, ValueError) as error:
            what = cwd if getattr(error, "filename", None) == cwd else config.command
            cause = getattr(error, "strerror", error)
            raise ToolError(f"It could not be started: {what}: {cause}.") from None
        try:
            yield _messages(child), Stdin(pipe), child
        finally:
            if not pipe.is_closing():
                pipe.abort()
            child.discard_output()
            await _exit_of(child)


async def _exit_of(child: Child) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_GRACE):
            while child.status is None:
                await asyncio.sleep(0.005)


async def _messages(child: Child) -> AsyncIterator[Item]:
    async for line in lines_of(child, MAX_MESSAGE_BYTES, ToolError(TOO_LARGE)):
        yield _decoded(line)
    status = child.status or 0
    raise ToolError(f"It exited with status {status}." if status >= 0 else "It was killed.")


def _decoded(line: bytes) -> Item:
    try:
        try:
            message = jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:  # a BOM, bad UTF-8, or half an emoji from a JavaScript string
            mended = json_value(json.loads(line.decode("utf-8-sig", "replace")))
            message = jsonrpc_message_adapter.validate_python(mended, by_name=False)
    except (ValueError, RecursionError) as junk:
        return junk
    return SessionMessage(message)

"""An agent's process, as a transport for the SDK: bounded, and never left behind."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import msgspec

from ...errors import ErgoError
from ...text import excerpt, well_formed
from ...tools.duplex import lines_of, start_duplex
from ...tools.processes import Child, find_program

MAX_LINE_BYTES = 64 << 20
MAX_MESSAGES = 500_000
_MAX_UNREAD_BYTES = 256 << 20
_GOODBYE = 1.0


class Fault(ErgoError):
    """The agent can't be worked with. The cause goes on from its name."""


class Pipes:
    def __init__(self, child: Child, writer: asyncio.WriteTransport) -> None:
        too_long = Fault(f"sent a message of over {MAX_LINE_BYTES >> 20} MiB.")
        self._child, self._writer = child, writer
        self._lines = lines_of(child, MAX_LINE_BYTES, too_long)
        self._loop, self._messages = asyncio.get_running_loop(), 0
        self.heard = self._loop.time()
        """When it last sent a message, or was sent one."""
        self.fault: Fault | None = None
        """Why nothing more will be received."""

    async def send(self, message: dict[str, Any]) -> None:
        self.heard = self._loop.time()
        if self._writer.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            self.fault = self.fault or Fault("does not read the answers to its requests.")
        elif not self._writer.is_closing():  # if it has died, `receive` says how
            self._writer.write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        try:
            return None if self.fault else await self._next()
        except Fault as fault:
            self.fault = fault
            return None

    async def close(self) -> None:
        """The process is `started`'s to end."""

    async def _next(self) -> dict[str, Any]:
        async for line in self._lines:
            self._messages += 1
            if self._messages > MAX_MESSAGES:
                raise Fault(f"sent over {MAX_MESSAGES:,} lines for one prompt.")
            if self._messages % 256 == 0:  # let those be handled before more are taken
                await asyncio.sleep(0)
            if line.strip():
                self.heard = self._loop.time()
                return _decoded(line)
        status = self._child.status or 0
        how = f"exited with {status}" if status >= 0 else f"was ended by signal {-status}"
        said = f" It wrote: {self._child.last_errors}" if self._child.last_errors else ""
        raise Fault(f"{how} before it had answered.{said}")


def _decoded(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        message = _json(line)
        if isinstance(message, dict) and (
            isinstance(message.get("method"), str)
            or ("id" in message and isinstance(message.get("error", {}), dict))
        ):
            return message
    shown = excerpt(line[:1000].decode(errors="replace").strip(), 200)
    fix = "Check that its arguments start it in ACP mode, and that it logs to standard error."
    raise Fault(f"wrote something that is not ACP: {shown!r}.", fix)


def _json(line: bytes) -> object:
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:  # JavaScript may cut a string between the halves of a character
        return json.loads(well_formed(json.dumps(json.loads(line), ensure_ascii=False)))


@asynccontextmanager
async def started(argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> AsyncIterator[Pipes]:
    """Its whole tree ends with the block, or when this process is killed."""
    program = argv[0] if os.sep in argv[0] else find_program(argv[0], env)
    fix = "Install it, or mend its command in the settings."
    if program is None:
        raise Fault(f"did not start: '{argv[0]}' is not on the PATH.", fix)
    async with AsyncExitStack() as stack:
        try:
            child, writer = await start_duplex(stack, [program, *argv[1:]], cwd, env)
        except OSError as error:
            raise Fault(f"did not start: {error.filename}: {error.strerror}.", fix) from None
        pipes = Pipes(child, writer)
        try:
            yield pipes
        finally:
            if not writer.is_closing():
                writer.abort()
            if not pipes.fault:  # the end of its input is its cue to save its session and go
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GOODBYE):
                        async for _ in child.chunks():
                            pass

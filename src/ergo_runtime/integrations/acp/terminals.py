"""An agent's terminals: the `bash` tool, with output that can be fetched while it runs."""

import asyncio
import codecs
import re
import shlex
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from acp.schema import CreateTerminalRequest

from ...errors import ToolError
from ...messages import Text, ToolResult
from ...tools.bash import run_line
from ...tools.context import ToolContext
from ...tools.contract import Reply
from ...tools.shell_output import ShellOutput

MAX_OUTPUT_BYTES = 8 << 20
_DAY = 86_400
_SANDBOXED = (
    b"\n[This ran in a sandbox: no network, no secret files, and no writes outside the workspace "
    b"or to its configuration.]\n"
)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def shell_line(request: CreateTerminalRequest, folder: str, scrub: Callable[[str], str]) -> str:
    """All that the request would do, as one line: what is judged is what runs."""
    settings = []
    for variable in request.env or ():
        if not _VARIABLE.fullmatch(variable.name):
            raise ToolError(f"{variable.name!r} can't be a variable's name.")
        if scrub(variable.value) == variable.value:  # or else it holds a key
            settings.append(f"{variable.name}={shlex.quote(variable.value)}")
    steps = [f"cd {shlex.quote(folder)}"] if folder else []
    # With no arguments, agents put a whole shell line in `command`.
    if request.args:
        program = shlex.quote(request.command)
        program = f"'{program}'" if program == request.command and "=" in program else program
        return " && ".join([*steps, " ".join([*settings, program, shlex.join(request.args)])])
    steps += [f"export {' '.join(settings)}"] if settings else []
    grouped = steps and re.search(r"[;&|\n]", request.command)
    return " && ".join([*steps, f"(\n{request.command}\n)" if grouped else request.command])


async def run_to_its_end(
    context: ToolContext, command: str, timeout: float, unconfined: bool
) -> Reply:
    return await _run(context, command, timeout, _Output(context, lambda _: None))


async def _run(context: ToolContext, command: str, timeout: float, output: ShellOutput) -> Reply:
    reply = await run_line(context, command, timeout, output)
    return Reply(reply.content, reply.is_error, {**(reply.details or {}), "exit": output.status})


class _Output(ShellOutput):
    def __init__(self, context: ToolContext, keep: Callable[[bytes], None]) -> None:
        super().__init__(context.progress, None, may_save=False)
        self._keep = keep

    def add(self, chunk: bytes, final: bool = False) -> None:
        self._keep(chunk)
        super().add(chunk, final)


class Terminal:
    def __init__(self, limit: int | None) -> None:
        self._limit = MAX_OUTPUT_BYTES if limit is None else min(limit, MAX_OUTPUT_BYTES)
        self._data, self._truncated = bytearray(), False
        self._task: asyncio.Task[Reply] | None = None
        self.started, self._ended = asyncio.Event(), asyncio.Event()
        self._status = -int(signal.SIGTERM)

    async def run(
        self,
        wanted: asyncio.Event,
        context: ToolContext,
        command: str,
        timeout: float,
        unconfined: bool,
    ) -> Reply:
        """The call lasts as long as the command, unless the thread is `wanted` for another."""
        output = _Output(context, self._keep)
        task = self._task = asyncio.create_task(_run(context, command, _DAY, output))
        task.add_done_callback(self._finish)
        self.started.set()
        giving_way = asyncio.create_task(wanted.wait())
        try:
            await asyncio.wait((task, giving_way), return_when=asyncio.FIRST_COMPLETED)
            if not (task.done() or context.confined):
                return Reply([Text("[Still running. The agent gets the rest of its output.]")])
            # Its checkpoint has to close before anything else can change the workspace.
            await asyncio.wait((task,), timeout=timeout)
        except asyncio.CancelledError:
            await self.kill()
            raise
        finally:
            giving_way.cancel()
        if not task.done():
            self._keep(b"\n[Stopped: in the sandbox, it was holding up another request.]\n")
            await self.kill()
        if task.cancelled():
            return Reply([Text(f"{context.partial_output}\n[Stopped.]".lstrip())], True)
        return task.result()

    def recall(self, result: ToolResult) -> None:
        """Stand for a command that has already run."""
        self._keep(result.text.encode())
        self._end(result.is_error, result.details)

    async def kill(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait((self._task,))

    async def exit_status(self) -> dict[str, Any]:
        await self._ended.wait()
        if self._status >= 0:
            return {"exitCode": self._status, "signal": None}
        name = str(-self._status)
        with suppress(ValueError):
            name = signal.Signals(-self._status).name
        return {"exitCode": None, "signal": name}

    async def output(self, scrub: Callable[[str], str]) -> dict[str, Any]:
        data = bytes(self._data)
        if self._truncated:  # not from the middle of a character
            data = data.lstrip(bytes(range(0x80, 0xC0)))
        ended = self._ended.is_set()
        text = codecs.getincrementaldecoder("utf-8")("replace").decode(data, ended)
        status = {"exitStatus": await self.exit_status()} if ended else {}
        return {"output": scrub(text), "truncated": self._truncated, **status}

    def _keep(self, chunk: bytes) -> None:
        self._data += chunk
        if (excess := len(self._data) - self._limit) > 0:
            del self._data[:excess]
            self._truncated = True

    def _finish(self, task: asyncio.Task[Reply]) -> None:
        if task.cancelled():
            self._ended.set()
        elif error := task.exception():
            self._keep(str(error).encode(errors="replace"))
            self._end(True, None)
        else:
            reply = task.result()
            if reply.is_error and (reply.details or {}).get("confined"):
                self._keep(_SANDBOXED)
            self._end(reply.is_error, reply.details)

    def _end(self, failed: bool, details: dict[str, Any] | None) -> None:
        status = (details or {}).get("exit")
        self._status = status or int(failed)
        self._ended.set()

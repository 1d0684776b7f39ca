"""A GGUF model on this machine, whose server starts when the model is first asked."""

import asyncio
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from ...errors import InputError, ProviderError
from ...messages import AssistantMessage, InputKind
from ...tools.processes import find_program
from ..model import Deltas, Model, Request
from .hub import HubModel
from .server import Server


class LocalModel:
    """`model_id` is PATH.gguf or OWNER/REPO[:QUANT]. Raises `InputError` if it can't be served.

    `connect(base_url, key)` gives a Chat Completions model on the server.
    """

    inputs: frozenset[InputKind] = frozenset()
    context_window: int | None = None
    """Known once the server has started."""

    def __init__(
        self,
        model_id: str,
        env: Mapping[str, str],
        cache: Path | None,
        connect: Callable[[str, str], Model],
    ) -> None:
        self.name = f"local/{model_id}"
        self._env, self._connect = env, connect
        is_file = model_id.lower().endswith(".gguf")
        self._source = _checked(model_id) if is_file else HubModel(model_id, env, cache)
        self._program = server_program(env)
        self._starting = asyncio.Lock()
        self._running: tuple[Server, Model] | None = None

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        async with self._starting:
            if not self._running or self._running[0].has_ended:
                await self._start(deltas)
            assert self._running
            server, model = self._running
        try:
            return await model.reply(request, deltas)
        except ProviderError as error:
            if error.retryable and await server.is_ending():
                raise server.failure("stopped in mid-reply", retryable=True) from None
            raise

    async def aclose(self) -> None:
        """Stop the server. A later request starts another."""
        self._starting = asyncio.Lock()  # the next request may come from another event loop
        await self._stop()

    async def _start(self, deltas: Deltas) -> None:
        await self._stop()
        source = self._source
        path = source if isinstance(source, Path) else await source.fetch(deltas.notice)
        deltas.notice(f"Loading {self.name} with llama-server.")
        server = Server(self._program, path, self._env)
        try:
            await server.ready()
            self.context_window = await server.window()
            self._running = server, self._connect(server.base_url, server.key)
        except BaseException:
            await server.stop()
            raise

    async def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            await running[0].stop()


def _checked(given: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if not os.path.isfile(path):
        fix = "Write local/PATH.gguf from the current folder, or local//FULL/PATH.gguf."
        raise InputError("There is no such model file.", fix, path=path)
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Check its permissions.", path=path) from None
    if magic != b"GGUF":
        raise InputError("This is not a GGUF file.", "Download it again.", path=path)
    return path


def server_program(env: Mapping[str, str]) -> str:
    if not (program := find_program("llama-server", env)):
        raise InputError(
            "A local model needs llama-server, which is not on PATH.",
            "Install llama.cpp: `brew install llama.cpp` or "
            "`conda install -c conda-forge llama.cpp`.",
        )
    return program

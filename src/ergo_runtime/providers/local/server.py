"""One llama-server process, on loopback, that can't outlive this one."""

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from ...concurrency import in_thread
from ...errors import ProviderError
from ...integrations.service import Service
from ...text import printable
from ...tools.environment import child_environment

MAX_LOAD_SECONDS = 600
_LAST_BYTES = 4000
_LAST_LINES = 8
# Left to itself it takes the model's whole window, which can need far more memory than the model.
_DEFAULTS = {"LLAMA_ARG_CTX_SIZE": "32768"}
# By name, since others of its variables turn on downloads, tools and other listeners.
_TUNING = """
    LLAMA_ARG_CTX_SIZE LLAMA_ARG_N_PREDICT LLAMA_ARG_N_PARALLEL LLAMA_ARG_THREADS LLAMA_ARG_TOP_K
    LLAMA_ARG_N_GPU_LAYERS LLAMA_ARG_DEVICE LLAMA_ARG_FLASH_ATTN LLAMA_ARG_CHAT_TEMPLATE_FILE
    LLAMA_ARG_CACHE_TYPE_K LLAMA_ARG_CACHE_TYPE_V
    CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GGML_VK_VISIBLE_DEVICES HSA_OVERRIDE_GFX_VERSION
    """.split()  # noqa: SIM905
# However this process ends, the system closes its end of the pipe, and the whole group is killed.
_LIFELINE = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'


class Server:
    def __init__(self, program: str, model: Path, env: Mapping[str, str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = str(probe.getsockname()[1])
        origin, self.key = f"http://127.0.0.1:{port}", os.urandom(24).hex()
        self.base_url = f"{origin}/v1"
        self._service = partial(Service, "llama-server", origin, "", {}, seconds=5)
        self._model = model
        self._output = TemporaryFile("a+b")  # noqa: SIM115
        options = ["-m", str(model), "--host", "127.0.0.1", "--port", port, "--jinja", "--no-webui"]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _LIFELINE, "sh", program, *options],
            env={**_DEFAULTS, **child_environment(env, _TUNING), "LLAMA_API_KEY": self.key},
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    async def is_ending(self) -> bool:
        """A process that dies loses its connections a moment before it is seen to end."""
        await asyncio.sleep(0.1)
        return self.has_ended

    async def ready(self) -> None:
        service = self._service()
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_LOAD_SECONDS):
                while not await self.is_ending():
                    with suppress(ProviderError):
                        await service.ask("/health", dict)
                        return
                raise self.failure("could not start")
        raise self.failure(f"was not ready after {MAX_LOAD_SECONDS} s")

    async def window(self) -> int | None:
        """The tokens that one request may come to."""
        service = self._service(self.key)
        with suppress(ProviderError, LookupError, TypeError, ValueError):
            return int((await service.ask("/props", dict))["default_generation_settings"]["n_ctx"])
        return None

    def failure(self, fate: str, *, retryable: bool = False) -> ProviderError:
        words = ""
        if not self._output.closed:  # another run may have stopped it already
            descriptor = self._output.fileno()
            start = max(os.fstat(descriptor).st_size - _LAST_BYTES, 0)
            words = os.pread(descriptor, _LAST_BYTES, start).decode(errors="replace")
        lines = printable(words.replace(self.key, "[key]")).strip().split("\n")[-_LAST_LINES:]
        status = f" (exit status {self._process.returncode})" if self.has_ended else ""
        return ProviderError(
            f"llama-server {fate} with {printable(str(self._model))}{status}. Its last words:\n"
            + "".join(f"  {line}\n" for line in lines),
            "Check that the file is whole and llama.cpp is recent. "
            "If memory is short, lower LLAMA_ARG_CTX_SIZE or take a smaller model.",
            retryable=retryable,
            unavailable=True,
        )

    async def stop(self) -> None:
        """It holds nothing that is worth a gentle end."""
        if not self.has_ended:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        if self._process.stdin:
            self._process.stdin.close()
        self._output.close()
        await in_thread(self._process.wait)

"""Servers that read only a part of a long prompt and say nothing, as Ollama does.

Their answer is to another question than ours, so it counts as a refusal for length.
"""

import re
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ..errors import ProviderError
from ..messages import text_of
from ..tokens import Gauge
from .model import Deltas, Request

if TYPE_CHECKING:
    from .transport import Transport

SMALLEST_WINDOW = 1000
OLLAMA_PORT = 11434
_ROOMY = 32_000
_LEAST_OF_ESTIMATE = 0.75
_ADVICE = "For a larger one in Ollama, set OLLAMA_CONTEXT_LENGTH where it starts."


class WordCount(Struct):
    """Of one conversation. A word takes at least one token, on any server."""

    words: int = 0
    counted: int = 0

    def check(self, request: Request, tokens: int, body_size: int) -> None:
        if body_size < 6 * tokens:  # most bodies are too small to be worth counting
            return
        texts = [text_of(message) for message in request.messages[self.counted :]]
        texts += [] if self.counted else [request.system]
        self.words += sum(len(re.findall(r"\w+", text)) for text in texts)
        self.counted = len(request.messages)
        if self.words >= 1.2 * tokens:
            seen = f"The server read only {tokens:,} tokens of a prompt of {self.words:,} words"
            raise _overflow(f"{seen}, so its window is too small.")


class _Loaded(Struct):
    name: str = ""
    context_length: int = 0


class _Running(Struct):
    models: list[_Loaded] = []


async def ollama_window(transport: "Transport", model_id: str, deltas: Deltas) -> int:
    """0 if it doesn't say. Only a model that is loaded has one, so ask after a reply."""
    try:
        running = msgspec.json.decode(await transport.look_up("../../api/ps"), type=_Running)
    except (ValueError, RecursionError):
        return 0
    names = (model_id.lower(), f"{model_id.lower()}:latest")
    window = next((m.context_length for m in running.models if m.name.lower() in names), 0)
    if window < SMALLEST_WINDOW:
        return 0
    if window < _ROOMY:
        deltas.notice(f"{model_id} is served with a window of {window:,} tokens. {_ADVICE}")
    return window


def check_fit(request: Request, tokens: int, window: int) -> None:
    """Ollama drops whole messages until the rest fits, and counts only those."""
    estimate = Gauge(request, stale=len(request.messages)).tokens()
    if estimate > window and tokens < estimate * _LEAST_OF_ESTIMATE:
        raise _overflow(f"The server cut the prompt to fit its context length of {window:,}.")


def _overflow(cause: str) -> ProviderError:
    return ProviderError(f"{cause} {_ADVICE}", code="context-overflow")

"""Reading a request's body, within limits of size and time."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from ..errors import TooLarge, TooMany, TooSlow

UPLOADS = "/v1/attachments"
_USUAL_BYTES = 4_000_000
_BYTES = {UPLOADS: 24_000_000, "/v1/chat/completions": 32_000_000, "/v1/sign-in": 1000}
_STRANGERS_BYTES = 1000
_HELD_BYTES = 512_000_000
_SECONDS, _BYTES_A_SECOND = 15, 20_000


class Bodies:
    def __init__(self) -> None:
        self._held = Counter[str]()

    @contextmanager
    def room(self, caller: str | None, path: str, declared: int | None) -> Iterator[int]:
        """Gives the most that may be read. One caller's bodies must not fill the memory."""
        most = _BYTES.get(path, _USUAL_BYTES) if caller else _STRANGERS_BYTES
        if (size := most if declared is None else declared) > most:
            raise _too_large(most)
        if self._held[key := caller or ""] + size > _HELD_BYTES:
            cause = f"Your open requests have bodies of over {_HELD_BYTES:,} bytes in all."
            raise TooMany(cause, "Send fewer at once.", code="too-many-open", retry_after=1)
        self._held[key] += size
        try:
            yield most
        finally:
            self._held[key] -= size


async def read_body(receive: Receive, most: int) -> bytes:
    body, began = bytearray(), asyncio.get_running_loop().time()
    try:
        async with asyncio.timeout(_SECONDS) as limit:
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > most:
                    raise _too_large(most)
                if not message.get("more_body"):
                    return bytes(body)
                limit.reschedule(began + _SECONDS + len(body) / _BYTES_A_SECOND)
    except TimeoutError:
        cause = f"The body came too slowly: only {len(body):,} bytes have arrived."
        raise TooSlow(cause, "Check Content-Length, and send it again.", code="too-slow") from None
    raise ClientDisconnect


def replaying(body: bytes, receive: Receive) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again


def _too_large(most: int) -> TooLarge:
    return TooLarge(f"The body is larger than {most:,} bytes.", "Send less.", code="too-large")

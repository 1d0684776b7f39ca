"""Limits on what comes before the guard: a request's head, and connections with no token."""

import asyncio
import resource
from collections import OrderedDict
from functools import partial
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ergo_runtime.errors import InputError

from ..errors import HeadTooLarge
from .failures import failure

_HEAD_BYTES = 64_000
_MOST_NEWCOMERS = 4096


class Newcomers:
    """The connections that have shown no valid token. The longest unused makes room."""

    def __init__(self) -> None:
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.room = _MOST_NEWCOMERS if files < 0 else min(_MOST_NEWCOMERS, files // 4)
        self._open: OrderedDict[asyncio.Transport, None] = OrderedDict()

    def add(self, transport: asyncio.Transport) -> None:
        self._open[transport] = None
        if len(self._open) > self.room:
            oldest, _ = self._open.popitem(last=False)
            oldest.abort()

    def refresh(self, transport: asyncio.Transport) -> None:
        """Or a probe's or a proxy's old connection would be the first to go, in mid-request."""
        if transport in self._open:
            self._open.move_to_end(transport)

    def discard(self, transport: asyncio.Transport) -> None:
        self._open.pop(transport, None)


class Connection(HttpToolsProtocol):
    _unparsed = 0
    _giving_up: asyncio.TimerHandle | None = None

    def __init__(self, newcomers: Newcomers, **settings: Any) -> None:
        super().__init__(**settings)
        self._newcomers = newcomers

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._newcomers.add(transport)
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._newcomers.discard(self.transport)
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _HEAD_BYTES:
            self._refuse(_too_large())
        elif self.cycle is None or self.cycle.response_complete:
            self._await_request()

    def on_message_begin(self) -> None:
        self._newcomers.refresh(self.transport)
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._unparsed > _HEAD_BYTES and self._head_bytes() > _HEAD_BYTES:  # it came at once
            self._refuse(error := _too_large())
            raise error  # which stops the parser
        self._unparsed = 0
        self._stop_waiting()
        self.scope["on_token"] = partial(self._newcomers.discard, self.transport)  # type: ignore[typeddict-unknown-key]
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        self._refuse(InputError("This is not a valid HTTP request.", "Check its URL and headers."))

    def _head_bytes(self) -> int:
        return len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)

    def _await_request(self) -> None:
        if not self._giving_up:
            self._giving_up = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()
            self._giving_up = None

    def _refuse(self, error: InputError) -> None:
        if not self.transport.is_closing():
            reply = failure(error)
            head = b"".join(b"%b: %b\r\n" % header for header in reply.raw_headers)
            start = STATUS_LINE[reply.status_code] + head + b"connection: close\r\n\r\n"
            self.transport.write(start + reply.body)
            self.transport.close()


def _too_large() -> HeadTooLarge:
    return HeadTooLarge(f"The URL and headers are over {_HEAD_BYTES:,} bytes.")

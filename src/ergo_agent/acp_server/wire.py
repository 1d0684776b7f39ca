"""JSON-RPC lines on a channel, as a transport for the SDK's connection.

The SDK's own makes each chunk of text wait for the pipe.
"""

import asyncio
import json
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

import msgspec
from acp import RequestError

from ergo_runtime.text import json_text, json_value

from ..stdio import Channel, Overlong

Json = dict[str, Any]

MAX_LINE_BYTES = 64 << 20
_TOO_LONG = RequestError(-32600, "The message is over 64 MiB. Send less at once.")
_ID = rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{0,99}")'
_ID_FIRST = re.compile(rb"\s*\{[^{]*?" + _ID + rb"\s*,")
_ID_LAST = re.compile(_ID + rb"[^{}]*\}\s*\Z")
_FLUSH_SECONDS = 2


class Followed(Json):
    """A result, and what to do once it is sent: a client drops news of a session it lacks."""

    then: Callable[[], None]


class Wire:
    def __init__(self, channel: Channel, at_end: Callable[[], Awaitable[None]]) -> None:
        """`at_end` is awaited when the input is over, while replies can still be sent."""
        self._loop, self._at_end = asyncio.get_running_loop(), at_end
        self._incoming: asyncio.Queue[bytes | Json | None] = asyncio.Queue()
        self._batch: list[str] = []
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._writer = Thread(target=self._write_all, args=(channel,), daemon=True)
        self._writer.start()
        Thread(target=self._read_all, args=(channel,), daemon=True).start()

    def post(self, message: Json) -> None:
        if not self._batch:
            self._loop.call_soon(self._flush)
        self._batch.append(json_text(message))

    def end_input(self) -> None:
        """From any thread."""
        self._deliver(None)

    async def send(self, message: Json) -> None:
        self.post(message)
        if isinstance(result := message.get("result"), Followed):
            result.then()

    async def receive(self) -> Json | None:
        while (item := await self._incoming.get()) is not None:
            try:
                return item if isinstance(item, dict) else _decode(item)
            except RequestError as error:
                self.post(_failure(None, error))
        await self._at_end()
        return None

    async def close(self) -> None:
        self._flush()
        self._outgoing.put(b"")
        self._writer.join(_FLUSH_SECONDS)

    def _flush(self) -> None:
        if self._batch:
            self._outgoing.put("\n".join([*self._batch, ""]).encode())
            self._batch.clear()

    def _write_all(self, channel: Channel) -> None:
        try:
            while data := self._outgoing.get():
                channel.write(data)
        except OSError:
            self.end_input()

    def _read_all(self, channel: Channel) -> None:
        with suppress(OSError, RuntimeError):  # the latter once the loop has closed
            for line in channel.lines(MAX_LINE_BYTES):
                if not isinstance(line, Overlong):
                    self._deliver(line)
                elif not self._refuse(line.head, line.skip()):
                    break
        self.end_input()

    def _refuse(self, head: bytes, tail: bytes) -> bool:
        """False if it is not known who waits for this line: then only hanging up tells them."""
        print(f"error: {_TOO_LONG}", file=sys.stderr, flush=True)
        if not (found := _ID_FIRST.match(head) or _ID_LAST.search(tail)):
            return False
        failure = _failure(json.loads(found[1]), _TOO_LONG)
        if b'"method"' in head + tail:
            self._loop.call_soon_threadsafe(self.post, failure)
        else:  # it answers a request of ours
            self._deliver(failure)
        return True

    def _deliver(self, item: bytes | Json | None) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, item)


def _decode(line: bytes) -> Json:
    try:
        try:
            message = msgspec.json.decode(line)
        except msgspec.DecodeError:  # a BOM, or half an emoji from a JavaScript string
            message = json_value(json.loads(line))
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise RequestError.parse_error() from None
    if not isinstance(message, dict) or not isinstance(message.get("error") or {}, dict):
        raise RequestError.invalid_request()
    if not isinstance(message.get("method", "" if "id" in message else None), str):
        raise RequestError.invalid_request()
    return message


def _failure(request_id: object, error: RequestError) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": error.to_error_obj()}

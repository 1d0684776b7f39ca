"""One streamed HTTP request, on a pool of connections."""

import asyncio
import errno
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from .. import __version__
from ..errors import ProviderError
from .endpoint import Endpoint
from .eventstream import FrameSplitter
from .failures import Reported, foreign_reply, http_failure, stream_failure
from .pool import Pool, reused
from .reader import Reader, Unreadable
from .sse import MAX_EVENT_BYTES, EventSplitter

MAX_REPLY_BYTES = 256 * 2**20
MAX_REPLY_CHARACTERS = 2_000_000
"""Of text, reasoning and arguments: about 500,000 tokens, which is more than any model's limit."""
MAX_ERROR_BYTES = 64 * 2**10
# Seconds to wait for what a reply can do without.
_WAIT_FOR_USAGE = 2.0
_WAIT_FOR_ERROR_BODY = 2.0
_WAIT_FOR_BODY_END = 0.25
_WAIT_FOR_LOOK_UP = 5.0
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": f"ergo/{__version__}"}
_SIGNED_SECRETS = ("Authorization", "X-Amz-Security-Token")
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

Body = tuple[bytes, bytes]


class _Parts(aiohttp.Payload):
    """A body that is sent without being joined."""

    _autoclose = True

    def __init__(self, parts: Body) -> None:
        super().__init__(parts, content_type="application/json")
        self._size = sum(map(len, parts))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        first, last = self._value
        if first:
            writer.send_headers()  # or aiohttp copies this part, to send the two as one
            await writer.write(first)
        await writer.write(last)


class _Watch:
    """Expires a timeout at `deadline`. Putting that off is only an assignment: the one timer
    looks at it when it rings, and sets itself again."""

    __slots__ = ("_timeout", "deadline", "loop", "timer")

    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self._timeout, self.loop = timeout, asyncio.get_running_loop()
        self.deadline = self.loop.time() + seconds
        self.timer = self.loop.call_at(self.deadline, self._ring)

    def hasten(self, seconds: float) -> None:
        self.deadline = min(self.deadline, self.loop.time() + seconds)
        if self.deadline < self.timer.when():
            self.timer.cancel()
            self.timer = self.loop.call_at(self.deadline, self._ring)

    def _ring(self) -> None:
        if self.deadline > self.timer.when():
            self.timer = self.loop.call_at(self.deadline, self._ring)
        else:
            self._timeout.reschedule(self.deadline)


class Transport:
    def __init__(self, pool: Pool, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        self._pool, self._endpoint, self._headers = pool, endpoint, {**_HEADERS, **headers}
        self._url = URL(endpoint.address.url)
        if "%" in (path := endpoint.address.path) and path.isascii():  # or yarl undoes escapes
            self._url = self._url.with_path(path, encoded=True, keep_query=True)
        self._proxy = URL(endpoint.proxy) if endpoint.proxy else None
        self._has_answered = False

    async def exchange(self, body: Body, reader: Reader[Any]) -> None:
        """Send a request and give `reader` the whole reply, or raise `ProviderError`."""
        endpoint, response, refusal = self._endpoint, None, bytearray()
        fault: Exception | None = None
        headers = self._headers
        if endpoint.signer:
            signed = await endpoint.signer(str(self._url), body)
            headers = {**headers, **signed}
            # AWS quotes the session token when it refuses a signature.
            secrets = [signed[name].split()[-1] for name in _SIGNED_SECRETS if name in signed]
            endpoint = replace(endpoint, hidden=(*endpoint.hidden, *secrets))
        try:
            async with asyncio.timeout(None) as timeout:
                watch = _Watch(timeout, endpoint.idle_timeout)
                try:
                    response = await self._post(body, headers, watch.loop)
                    self._has_answered = True
                    if response.status < 300:
                        await self._stream(endpoint, response.content, reader, watch)
                    else:
                        watch.hasten(_WAIT_FOR_ERROR_BODY)
                        while data := await response.content.read(MAX_ERROR_BYTES - len(refusal)):
                            refusal += data
                finally:
                    watch.timer.cancel()
                    if response is not None:
                        response.close()  # if its body has ended, it is back in the pool already
        except Reported as error:
            raise stream_failure(endpoint, error.args[0]) from None
        except Unreadable as error:
            cause = f"{endpoint.address} sent a broken event: {endpoint.quote(error.args[0])}"
            raise ProviderError(cause, retryable=True) from None
        except _BROKEN as error:
            fault = error
        if response is not None and response.status >= 300:
            raise http_failure(endpoint, response.status, response.headers, bytes(refusal))
        if not (reader.stop or reader.ended):
            if timeout.expired():
                raise ProviderError(
                    f"{endpoint.address} sent no model data for {endpoint.idle_timeout:g} s.",
                    "If the model is only slow, raise the idle timeout (--idle-timeout).",
                    retryable=True,
                )
            raise self._connection_failure(fault)

    async def look_up(self, relative_path: str) -> bytes:
        """The answer to a GET on the same server, or nothing if there is none."""
        session, data = self._pool.session(asyncio.get_running_loop()), bytearray()
        url = self._url.join(URL(relative_path))
        with suppress(*_BROKEN):
            async with (
                asyncio.timeout(_WAIT_FOR_LOOK_UP),
                session.get(
                    url, headers=self._headers, proxy=self._proxy, allow_redirects=False
                ) as response,
            ):
                while response.ok and (
                    more := await response.content.read(MAX_ERROR_BYTES - len(data))
                ):
                    data += more
        return bytes(data)

    async def _post(
        self, body: Body, headers: Mapping[str, str], loop: asyncio.AbstractEventLoop
    ) -> aiohttp.ClientResponse:
        while True:
            try:
                return await self._pool.session(loop).post(
                    self._url,
                    data=_Parts(body),
                    headers=headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
            except aiohttp.ClientConnectionError:
                # The server may drop a waiting connection at any moment. That is no failed try.
                if not reused.get():
                    raise

    async def _stream(
        self,
        endpoint: Endpoint,
        body: aiohttp.StreamReader,
        reader: Reader[Any],
        watch: _Watch,
    ) -> None:
        now, idle = watch.loop.time, endpoint.idle_timeout
        splitter: EventSplitter | FrameSplitter = EventSplitter()
        size, next_check = 0, min(MAX_REPLY_CHARACTERS, MAX_REPLY_BYTES)
        opening: bytearray | None = bytearray()  # until an event comes, this may be no stream
        while data := await body.readany():
            if not size and data[0] < ord("\t"):  # no text starts so, and every frame does
                splitter, opening = FrameSplitter(), None
            size += len(data)
            if size > next_check:
                _check_length(size, reader)
                next_check = min(size + size // 8, MAX_REPLY_BYTES)  # so counting stays linear
            if events := splitter.feed(data):
                opening = None
                if reader.read(events):
                    if reader.ended:
                        break
                    watch.deadline = now() + idle
                    if reader.stop:
                        watch.hasten(_WAIT_FOR_USAGE)
            elif opening is not None and size <= MAX_EVENT_BYTES:
                opening += data
        if reader.ended:
            if not body.is_eof():  # only a body that has ended leaves its connection fit for reuse
                watch.hasten(_WAIT_FOR_BODY_END)
                await body.wait_eof()
        elif events := splitter.finish():
            with suppress(Unreadable):
                reader.read(events)
        elif opening:
            self._read_whole(endpoint, bytes(opening), reader)

    def _read_whole(self, endpoint: Endpoint, body: bytes, reader: Reader[Any]) -> None:
        """Some servers ignore `stream`, and some addresses are not a model's."""
        start = body.lstrip()[:6]
        if not start or start.startswith((b":", b"event:", b"data", b"id:", b"retry:")):
            return  # a stream after all, cut before its first event
        with suppress(Unreadable):
            reader.read([body])
        if not (reader.stop or reader.ended):
            raise foreign_reply(endpoint, body)

    def _connection_failure(self, fault: Exception | None) -> ProviderError:
        """The text of aiohttp's errors is left out where it may hold the proxy's password."""
        endpoint = self._endpoint
        if isinstance(fault, aiohttp.ClientHttpProxyError):
            return ProviderError(
                f"The proxy answered HTTP {fault.status} when asked for {endpoint.address.origin}.",
                "Check HTTPS_PROXY and NO_PROXY.",
                retryable=fault.status >= 500,
            )
        if isinstance(fault, aiohttp.ClientSSLError):
            return ProviderError(
                f"There is no secure connection to {endpoint.address.origin}: {fault.os_error}.",
                "Check that the server speaks https. For a private authority, set SSL_CERT_FILE.",
            )
        if isinstance(fault, aiohttp.ClientConnectorError):
            refused = fault.errno == errno.ECONNREFUSED
            reason = os.strerror(errno.ECONNREFUSED) if refused else fault.strerror
            route = f" through the proxy {self._proxy.host}" if self._proxy else ""
            # A local server that has never answered is not running, and waiting won't start it.
            absent = endpoint.address.loopback and not self._has_answered
            return ProviderError(
                f"Can't connect to {endpoint.address.origin}{route}: {reason or fault.os_error}.",
                "Check that the server is running, and the base URL.",
                retryable=not absent,
            )
        if isinstance(fault, aiohttp.ClientResponseError):
            return ProviderError(f"{endpoint.address} did not answer in HTTP.", "Check the port.")
        return ProviderError(
            f"The connection to {endpoint.address} closed before the reply was complete.",
            "Try again later.",
            retryable=True,
        )


def _check_length(size: int, reader: Reader[Any]) -> None:
    if size > MAX_REPLY_BYTES:
        raise ProviderError(f"The server sent a reply of over {MAX_REPLY_BYTES >> 20} MiB.")
    if sum(sum(map(len, block.pieces)) for block in reader.blocks) > MAX_REPLY_CHARACTERS:
        raise ProviderError(
            f"The model's reply ran past {MAX_REPLY_CHARACTERS:,} characters, and was dropped.",
            "It may be repeating itself. Try again, or set its maxTokens in models.json.",
        )

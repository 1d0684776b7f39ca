"""Requests to a web service that isn't a model: bounded, and with its key kept to itself."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from .. import __version__
from ..errors import ProviderError
from ..providers.address import Address, parse_address, proxy_for
from ..providers.endpoint import Endpoint

if TYPE_CHECKING:
    from aiohttp import ClientResponse

T = TypeVar("T")

_MAX_ERROR_BYTES = 64 * 2**10
_MAX_REDIRECTS = 5
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": f"ergo/{__version__}"}


@dataclass(frozen=True, slots=True)
class Service:
    """Its methods raise `ProviderError`, or `InputError` for a setting that can't be used."""

    name: str
    base_url: str
    url_variable: str
    env: Mapping[str, str] = field(repr=False)
    """Where proxies come from."""
    key: str = field(default="", repr=False)
    advice: Mapping[int, str] = field(default_factory=dict)
    """The next step, by HTTP status."""
    seconds: float = 30
    max_bytes: int = 8 * 2**20

    async def ask(
        self, path: str, shape: type[T], *, query: Mapping[str, str] | None = None, body: Any = None
    ) -> T:
        """A GET, or a POST if there is a body, whose answer is JSON of this shape."""
        try:
            async with asyncio.timeout(self.seconds), self.open(path, query, body) as response:
                data = await _read(response, self.max_bytes + 1)
        except TimeoutError:
            raise self._too_slow() from None
        if len(data) > self.max_bytes:
            raise ProviderError(f"{self.name} sent a reply of over {self.max_bytes >> 20} MiB.")
        try:
            return msgspec.json.decode(data, type=shape)
        except (ValueError, RecursionError):
            cause = f"{self.name} did not send the JSON that was expected: {self._words(data)}"
            raise ProviderError(cause, f"Check {self.url_variable}, and any proxy.") from None

    @asynccontextmanager
    async def open(
        self, path: str, query: Mapping[str, str] | None = None, body: Any = None, start: int = 0
    ) -> AsyncIterator["ClientResponse"]:
        """A successful response, from byte `start` if the server can. Only a GET is redirected."""
        import aiohttp
        from yarl import URL

        if not (self.key.isascii() and self.key.isprintable()):
            cause = f"The key for {self.name} has a line break or a character that is not ASCII."
            raise ProviderError(cause, "Copy it again.")
        first = url = URL(self._address(path).url).extend_query(query or {})
        headers = {**_HEADERS, **({"Range": f"bytes={start}-"} if start else {})}
        timeout = aiohttp.ClientTimeout(connect=self.seconds, sock_read=self.seconds)
        try:
            async with aiohttp.ClientSession(
                timeout=timeout, headers=headers, cookie_jar=aiohttp.DummyCookieJar()
            ) as session:
                for _ in range(_MAX_REDIRECTS + 1):
                    place = Address(url.scheme, url.host or "", url.port or 0, "", "")
                    keyed = self.key and url.origin() == first.origin()
                    async with session.request(
                        "GET" if body is None else "POST",
                        url,
                        json=body,
                        headers={"Authorization": f"Bearer {self.key}"} if keyed else None,
                        proxy=proxy_for(place, self.env),
                        allow_redirects=False,
                    ) as response:
                        if response.status < 300:
                            yield response
                            return
                        location = response.headers.get("Location")
                        if not (location and body is None and response.status < 400):
                            data = await _read(response, _MAX_ERROR_BYTES)
                            raise self.refusal(response.status, self._words(data))
                    try:  # as it was sent, since a download's address is signed
                        url = url.join(URL(location, encoded=True)).with_user(None)
                        if not (url.host and url.port and url.scheme in ("https", first.scheme)):
                            break
                    except ValueError:
                        break
        except TimeoutError:
            raise self._too_slow() from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            # The error's own text may hold the proxy's password.
            absent = isinstance(error, aiohttp.ClientConnectorError)
            fate = "can't be reached" if absent else "broke off its answer"
            fix = f"Check the network, any proxy, and {self.url_variable}."
            cause = f"{self.name} {fate} at {url.origin()}."
            raise ProviderError(cause, fix, retryable=not absent) from None
        cause = f"{self.name} redirects without end, or to an address that is not secure."
        raise ProviderError(cause, f"Check {self.url_variable}.")

    def refusal(self, status: int, words: str) -> ProviderError:
        passing = status == 429 or status >= 500
        usual = "Try again later." if passing else f"Check the request, and {self.url_variable}."
        cause = f"{self.name} answered {status}: {self._quote(words).rstrip('.')}."
        return ProviderError(cause, self.advice.get(status, usual), retryable=passing)

    def _address(self, path: str) -> Address:
        return parse_address(self.base_url, path, self.url_variable)

    def _too_slow(self) -> ProviderError:
        cause = f"{self.name} did not answer within {self.seconds:g} s."
        return ProviderError(cause, "Try again later.", retryable=True)

    def _words(self, data: bytes) -> str:
        if data.lstrip().startswith(b"<"):
            return "an HTML page."
        said: Any = data.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            said = msgspec.json.decode(data)
        for name in ("error", "message", "msg"):
            if isinstance(said, dict) and said.get(name):
                said = said[name]
        return self._quote(str(said)) or "nothing."

    def _quote(self, text: str) -> str:
        hidden = (self.key,) if self.key else ()
        return Endpoint(self._address(""), False, None, "", None, 0, hidden).quote(text)


async def _read(response: "ClientResponse", limit: int) -> bytes:
    data = bytearray()
    while len(data) < limit and (chunk := await response.content.read(limit - len(data))):
        data += chunk
    return bytes(data)

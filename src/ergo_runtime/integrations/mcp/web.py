"""The SDK's HTTP transports, with a server's own headers and sign-in."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from .config import ServerConfig
from .exchange import CURRENT
from .oauth import auth_for
from .streams import MAX_MESSAGE_BYTES, TOO_LARGE


@asynccontextmanager
async def web_streams(
    name: str, config: ServerConfig, hide: Callable[[str], None], *, sse: bool
) -> AsyncIterator[tuple[Any, Any]]:
    """`hide` is told of each token that is sent."""
    # Uncompressed, so that the cap on a response is a cap on memory.
    headers = httpx2.Headers({"accept-encoding": "identity"})
    headers.update(config.headers)
    if config.bearer_token:
        headers["authorization"] = f"Bearer {config.bearer_token.strip()}"
    auth = None if "authorization" in headers else auth_for(name, config)

    async def sending(request: httpx2.Request) -> None:
        hide(request.headers.get("authorization", "").rpartition(" ")[2])

    def new_client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=headers,
            auth=auth,
            timeout=httpx2.Timeout(None, connect=config.startup_timeout),  # ours count the rest
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [sending], "response": [_received]},
        )

    url, most = config.url or "", MAX_MESSAGE_BYTES
    if sse:
        async with sse_client(
            url, httpx_client_factory=new_client, max_sse_event_size=most
        ) as ends:
            yield ends
        return
    async with (
        new_client() as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=most, keep_open_on_network_error=True
        ) as ends,
    ):
        yield ends


async def _received(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (exchange := CURRENT.get()):
        exchange.status = response.status_code
        exchange.in_session = "mcp-session-id" in response.request.headers
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Capped(response.stream)


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()

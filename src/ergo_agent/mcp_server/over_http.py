"""The Streamable HTTP transport, behind a check of Host, Origin and the token."""

import asyncio
import hmac
import ipaddress
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ergo_runtime.errors import InputError

from .ending import Ending
from .server import MAX_MESSAGE_BYTES

PATH = "/mcp"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?", re.ASCII | re.IGNORECASE)


class Listener:
    """`names` are the further ones that clients know it by, as through a proxy."""

    def __init__(self, host: str, port: int, names: Sequence[str]) -> None:
        if odd := next((name for name in names if not _HOST.fullmatch(name)), None):
            raise InputError(f"'{odd}' is not a host.", "Write NAME or NAME:PORT.")
        host = host.strip("[]") or _LOOPBACK[0]
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:
            cause = f"Can't listen on {host}, port {port}: {error}."
            raise InputError(cause, "Choose another --host or --port.") from None
        # Connections inherit it. Without it, each reply would wait 40 ms for an acknowledgement.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = self.socket.getsockname()[:2]
        self.is_loopback = ipaddress.ip_address(address).is_loopback
        own = f"[{host}]" if ":" in host else host
        self.url = f"http://{own}:{port}{PATH}"
        self.security = TransportSecuritySettings(
            # On any port, for a tunnel. But a page from another port is another program's.
            allowed_hosts=[name + end for name in (own, *_LOOPBACK, *names) for end in ("", ":*")],
            allowed_origins=[
                *(f"http://{name}:{port}" for name in (own, *_LOOPBACK)),
                *(f"{scheme}://{name}" for name in names for scheme in ("http", "https")),
            ],
        )


class _Guard:
    """Ahead of everything else, so that a stranger's body is never read."""

    def __init__(self, app: ASGIApp, security: TransportSecuritySettings, token: str) -> None:
        self._app, self._names = app, TransportSecurityMiddleware(security)
        self._digest = sha256(token.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = await self._names.validate_request(request) or self._refusal(request)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        if request.scope["path"].rstrip("/") != PATH:
            return Response(f"The server is at {PATH}.", 404)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        # Of digests, so that not even the token's length shows in the time taken.
        matches = hmac.compare_digest(sha256(token.strip().encode()).digest(), self._digest)
        if scheme.lower() == "bearer" and matches:
            return None
        text = "Send the server's token, as `Authorization: Bearer TOKEN`."
        return Response(text, 401, {"WWW-Authenticate": 'Bearer realm="ergo"'})


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's."""
        yield


async def serve_http(server: Server[Any], listener: Listener, token: str, ending: Ending) -> None:
    manager = StreamableHTTPSessionManager(server, max_request_body_size=MAX_MESSAGE_BYTES)
    config = uvicorn.Config(
        _Guard(manager.handle_request, listener.security, token),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
    )
    web = _Uvicorn(config)
    async with manager.run():
        serving = asyncio.create_task(web.serve([listener.socket]))
        serving.add_done_callback(lambda _: ending.begin())
        await ending.wait()
        web.should_exit = True
        # A stream would stay open for as long as its run. Closing it cancels its call.
        for connection in list(web.server_state.connections):
            connection.transport.abort()
        await serving

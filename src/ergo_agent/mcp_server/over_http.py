"""The Streamable HTTP transport, behind a check of Host, Origin and the token."""

import asyncio
import hmac
from hashlib import sha256
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..ending import Ending
from ..listening import Listener, WebServer
from .server import MAX_MESSAGE_BYTES

PATH = "/mcp"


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


async def serve_http(server: Server[Any], listener: Listener, token: str, ending: Ending) -> None:
    manager = StreamableHTTPSessionManager(server, max_request_body_size=MAX_MESSAGE_BYTES)
    security = TransportSecuritySettings(
        allowed_hosts=[name + end for name in listener.hosts for end in ("", ":*")],
        allowed_origins=list(listener.origins),
    )
    web = WebServer(_Guard(manager.handle_request, security, token))
    async with manager.run():
        serving = asyncio.create_task(web.serve([listener.socket]))
        serving.add_done_callback(lambda _: ending.begin())
        await ending.wait()
        web.should_exit = True
        # A stream would stay open for as long as its run. Closing it cancels its call.
        web.hang_up()
        await serving

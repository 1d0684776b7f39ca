"""What every request passes before its body is read."""

import hmac

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ..callers import OPERATOR, Caller
from ..errors import Unauthorized
from ..service import Service
from .failures import failure


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {self._service.config.token}".encode()):
            await failure(Unauthorized("Send a bearer token."))(scope, receive, send)
            return
        scope["caller"] = Caller(OPERATOR, OPERATOR, frozenset(["admin"]))
        await self._app(scope, receive, send)

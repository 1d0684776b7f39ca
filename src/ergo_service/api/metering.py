"""Counting requests and open streams, outside the guard, so that its refusals count too."""

import time
from http import HTTPMethod

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import metrics

_METHODS = frozenset(map(str, HTTPMethod))


class Metered:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, streams = time.perf_counter(), False

        async def counting(message: Message) -> None:
            nonlocal streams
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "none")
                method = scope["method"] if scope["method"] in _METHODS else "other"
                metrics.requests.labels(method, route, message["status"]).inc()
                metrics.request_seconds.labels(route).observe(time.perf_counter() - began)
                kind = dict(message.get("headers", ())).get(b"content-type", b"")
                if streams := kind.startswith(b"text/event-stream"):
                    metrics.open_streams.inc()
            await send(message)

        try:
            await self._app(scope, receive, counting)
        finally:
            if streams:
                metrics.open_streams.dec()

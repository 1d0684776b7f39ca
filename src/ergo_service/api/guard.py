"""What every request passes before a route sees it: its origin, its token, its rate, its body."""

import asyncio
import logging
import re
import time
from collections import Counter
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ergo_runtime.errors import ErgoError, InputError

from ..callers import Caller
from ..errors import TooMany, Unauthorized
from ..keyring import Keyring
from ..service import Service
from ..tokens import digest_of
from . import json_bodies
from .failures import failure
from .origins import Origins
from .rates import Rates
from .receiving import UPLOADS, Bodies, read_body, replaying

MAX_OPEN = 5000
"""Requests of one caller's on one instance, streams and long polls included."""
_FAILURES_A_SECOND = 20
_POLL_SECONDS = 1
_HEALTH = ("/healthz", "/readyz")
_SIGN_IN = "/v1/sign-in"
_CONSOLE = re.compile(r"/|/(?:assets|c)/.*|/(?:approvals|agents|settings)(?:/.*)?")
_HEADERS = {
    b"cache-control": b"no-store",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"no-referrer",
    b"cross-origin-resource-policy": b"same-origin",
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'; sandbox",
}
"""For each reply that doesn't set its own."""

_log = logging.getLogger(__name__)


def is_public(method: str, path: str) -> bool:
    if method in ("GET", "HEAD"):
        return path in _HEALTH or bool(_CONSOLE.fullmatch(path))
    return (method, path) == ("POST", _SIGN_IN)


class _Reply:
    __slots__ = ("_send", "is_open_stream", "started")

    def __init__(self, send: Send) -> None:
        self._send, self.started, self.is_open_stream = send, False, False

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.started, own = True, message.get("headers", ())
            names = dict(own)
            self.is_open_stream = names.get(b"content-type", b"").startswith(b"text/event-stream")
            message["headers"] = [*own, *(one for one in _HEADERS.items() if one[0] not in names)]
        elif not message.get("more_body"):
            self.is_open_stream = False
        await self._send(message)


class Guard:
    def __init__(self, app: ASGIApp, service: Service, keyring: Keyring) -> None:
        self._app, self._keyring, self._rate = app, keyring, service.config.rate_limit
        self._origins, self._bodies = Origins(service.config), Bodies()
        self._requests, self._failures = Rates(self._rate), Rates(_FAILURES_A_SECOND)
        self._open: dict[asyncio.Timeout, tuple[str, float]] = {}
        self._open_by_caller = Counter[str]()
        service.spawn(self._cut_off_the_revoked())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        reply = _Reply(send)
        try:
            await self._admit(scope, receive, reply)
        except ClientDisconnect:
            return
        except Exception as error:
            wrapped = reply.started and isinstance(error.__cause__, ErgoError)  # by Starlette
            if not (wrapped or isinstance(error, ErgoError)):
                _log.exception("%s %r failed.", scope["method"], scope["path"])
            if not reply.started:
                await failure(error, scope)(scope, receive, reply)
            elif reply.is_open_stream:  # its reader reconnects, and learns why
                await reply({"type": "http.response.body"})

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        if scope["path"] not in _HEALTH:  # a load balancer asks by address
            self._origins.check(headers.get(b"host", ""), headers.get(b"origin"))
        if is_public(scope["method"], scope["path"]):
            if scope["path"] == _SIGN_IN:
                scope["throttled"] = self._throttled(scope)
            await self._pass_on(scope, headers, None, receive, send)
            return
        scheme, _, secret = headers.get(b"authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        scope["digest"] = digest = digest_of(secret.encode("latin-1"))
        caller = self._keyring.find(digest) or await self._look_again(scope, bool(secret))
        scope["caller"], name = caller, caller.name
        if on_token := scope.get("on_token"):  # its connection is no stranger's
            on_token()
        self._check_load(name)
        self._open_by_caller[name] += 1
        try:
            async with asyncio.timeout(None) as limit:
                self._open[limit] = digest, time.monotonic()
                await self._pass_on(scope, headers, name, receive, send)
        except TimeoutError:
            if not limit.expired():
                raise
            raise Unauthorized("The token was revoked, or has expired.", code="bad-token") from None
        finally:
            self._open_by_caller[name] -= 1
            del self._open[limit]

    async def _look_again(self, scope: Scope, has_token: bool) -> Caller:
        """A known token never gets here, so no stranger can lock its owner out."""
        if refusal := self._throttled(scope):
            raise refusal
        if not has_token:
            fix = "Send the header `Authorization: Bearer TOKEN`."
            raise Unauthorized("This request needs a token.", fix, code="no-token")
        await self._keyring.refresh()  # another process may just have made it
        if caller := self._keyring.find(scope["digest"]):
            return caller
        fix = "The operator can make one with `ergo tokens create`."
        raise Unauthorized("The token is wrong, revoked or expired.", fix, code="bad-token")

    def _throttled(self, scope: Scope) -> TooMany | None:
        if not (wait := self._failures.take((scope.get("client") or [""])[0])):
            return None
        cause = "Too many requests without a valid token have come from this address."
        return TooMany(cause, "Check the token.", code="rate-limit", retry_after=wait)

    def _check_load(self, caller: str) -> None:
        if wait := self._requests.take(caller):
            cause = f"'{caller}' has sent more than {self._rate:,} requests a second."
            raise TooMany(cause, "Slow down.", code="rate-limit", retry_after=wait)
        if self._open_by_caller[caller] >= MAX_OPEN:
            cause = f"'{caller}' has {MAX_OPEN:,} requests and streams open."
            raise TooMany(cause, "Close some.", code="too-many-open", retry_after=2)

    async def _pass_on(
        self,
        scope: Scope,
        headers: dict[bytes, str],
        caller: str | None,
        receive: Receive,
        send: Send,
    ) -> None:
        path = scope["path"]
        if "\0" in path or b"%00" in scope["query_string"]:
            raise InputError("The URL has a NUL character.")
        size = None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
        if size == 0:
            await self._app(scope, receive, send)
            return
        with self._bodies.room(caller, path, size) as most:
            body = await read_body(receive, most)
            if body and path != UPLOADS and json_bodies.is_json(headers.get(b"content-type", "")):
                body = json_bodies.checked(body)
            await self._app(scope, replaying(body, receive), send)

    async def _cut_off_the_revoked(self) -> None:
        """A request that has only just begun is left to finish, as signing out must be."""
        while True:
            await self._keyring.catch_up()
            before = time.monotonic() - _POLL_SECONDS
            for limit, (digest, began) in self._open.items():
                if began < before and not self._keyring.find(digest):
                    with suppress(RuntimeError):  # it is already being cut off
                        limit.reschedule(0)
            await asyncio.sleep(_POLL_SECONDS)

"""Delivering one webhook's messages. Each has its own courier, so none waits for another."""

import asyncio
import logging
import os
import random
import time
from contextlib import suppress
from functools import partial
from io import BytesIO

import aiohttp

from ergo_runtime import __version__
from ergo_runtime.errors import StoreError
from ergo_runtime.providers.failures import retry_after_in

from ..storage import outbox
from ..storage.database import Database
from ..storage.outbox import Claimed, Outcome
from .endpoints import Webhook

_AT_ONCE = 16
_REPLY_SECONDS = 10
_CLAIM_SECONDS = _REPLY_SECONDS + 5
_POLL_SECONDS, _LONGEST_WAIT = 0.5, 3600
_MOST_REPLY_BYTES = 2**16
_HEADERS = {"Content-Type": "application/json", "User-Agent": f"ergo/{__version__}"}

log = logging.getLogger("ergo.webhooks")


class Courier:
    def __init__(self, database: Database, hook: Webhook, attempts: int) -> None:
        self._database, self._hook, self._attempts = database, hook, attempts
        self._sending: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        database.listeners.append(lambda _: self._changed.set())

    async def serve(self) -> None:
        """Until it is cancelled. What is then under way has a moment to finish."""
        async with aiohttp.ClientSession(
            headers=_HEADERS,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,
        ) as client:
            try:
                while True:
                    self._changed.clear()
                    with suppress(StoreError):
                        await self._fill(client)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await self._changed.wait()
            finally:
                if self._sending:
                    await asyncio.wait(self._sending, timeout=2)
                for task in self._sending:
                    task.cancel()

    async def _fill(self, client: aiohttp.ClientSession) -> None:
        room, name = _AT_ONCE - len(self._sending), self._hook.name
        if not (room and await self._database.read(partial(outbox.is_due, hook=name))):
            return
        asked_at = time.time()
        claim = partial(outbox.claim, hook=name, most=room, seconds=_CLAIM_SECONDS)
        for message in await self._database.write(claim):
            self._sending.add(task := asyncio.create_task(self._deliver(client, message, asked_at)))
            task.add_done_callback(self._make_room)

    def _make_room(self, task: asyncio.Task[None]) -> None:
        self._sending.discard(task)
        self._changed.set()

    async def _deliver(
        self, client: aiohttp.ClientSession, message: Claimed, asked_at: float
    ) -> None:
        if time.time() > asked_at + _CLAIM_SECONDS - _REPLY_SECONDS:
            return  # the claim could run out first, and another sender go on to later messages
        error, wait = await self._post(client, message)
        if error:
            backoff = min(2.0 ** min(message.attempts, 12), _LONGEST_WAIT) * random.uniform(0.5, 1)
            is_dead = wait is None or message.attempts >= self._attempts
            wait = None if is_dead else min(max(wait or 0, backoff), _LONGEST_WAIT)
            about = {"run_id": message.run_id, "session_id": message.session_id}
            fate = "is a dead letter" if is_dead else "will be sent again"
            log.warning("%s for %s %s: %s", message.id, self._hook.name, fate, error, extra=about)
        with suppress(StoreError):  # then the claim runs out
            await self._database.batch(outbox.settle, Outcome(message, error, wait), patient=True)
        if error:  # a backlog for a receiver that is down must not keep this process busy
            await asyncio.sleep(1)

    async def _post(
        self, client: aiohttp.ClientSession, message: Claimed
    ) -> tuple[str, float | None]:
        """What went wrong, if anything; and the least time to wait, or None for ever."""
        hook, reply = self._hook, None
        headers = hook.headers(message.id, int(time.time()), message.body)
        try:
            async with (
                asyncio.timeout(_REPLY_SECONDS),
                client.post(
                    hook.url,
                    data=aiohttp.BytesIOPayload(BytesIO(message.body)),
                    headers=headers,
                    proxy=hook.proxy,
                    allow_redirects=False,
                ) as reply,
            ):
                if (reply.content_length or 0) in range(1, _MOST_REPLY_BYTES):
                    await reply.read()  # only so that the connection can be used again
        except Exception as error:
            if reply is None:
                return _described(error), 0
        assert reply is not None
        if 200 <= reply.status < 300:
            return "", 0
        wait = None if reply.status == 410 else retry_after_in(reply.headers) or 0
        return f"The receiver answered {reply.status}.", wait


def _described(error: Exception) -> str:
    """Never in the error's own words, which have the address in them."""
    if isinstance(error, TimeoutError):
        return f"No answer came in {_REPLY_SECONDS} s."
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "The host's name can't be resolved."
    if isinstance(error, aiohttp.ClientSSLError):
        return "The TLS handshake failed, or the certificate is not trusted."
    if isinstance(error, OSError) and error.errno:
        return f"The connection failed: {os.strerror(error.errno)}."
    return f"The request failed: {type(error).__name__}."

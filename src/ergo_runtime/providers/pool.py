"""The connections that a catalog's models share."""

import asyncio
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection

reused: ContextVar[bool] = ContextVar("reused", default=False)
"""Whether this task's latest request went out on a connection that had been used before."""


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        reused.set(False)
        connection = await super().connect(*args, **kwargs)
        marks = vars(connection.protocol)
        reused.set("ergo_used" in marks)
        marks["ergo_used"] = True
        return connection


class Pool:
    """Open connections. They belong to an event loop, so each loop has its own."""

    def __init__(self) -> None:
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    def session(self, loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
        if loop not in self._sessions:
            # No trust_env: it reads ~/.netrc, and costs two thread hops on every request.
            self._sessions[loop] = aiohttp.ClientSession(
                connector=_Connector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
            )
        return self._sessions[loop]

    async def aclose(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

"""The connections that a catalog's models share."""

import asyncio
from contextvars import ContextVar
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

reused: ContextVar[bool] = ContextVar("reused", default=False)
"""Whether this task's latest request went out on a connection that had been used before."""


class _Handler(ResponseHandler):
    """aiohttp resumes reading after every chunk, which runs its parser on nothing.

    Once a connection has been paused, the parser may hold bytes back, and needs every such call.
    """

    _was_ever_paused = False

    def pause_reading(self) -> None:
        self._was_ever_paused = True
        super().pause_reading()

    def resume_reading(self, *args: Any, **kwargs: Any) -> None:
        if self._was_ever_paused:
            super().resume_reading(*args, **kwargs)


class _Connector(aiohttp.TCPConnector):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(limit=0)
        self._factory = partial(_Handler, loop=loop)  # type: ignore[assignment]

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
                connector=_Connector(loop),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
            )
        return self._sessions[loop]

    async def aclose(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

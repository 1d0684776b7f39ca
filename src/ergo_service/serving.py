"""Taking requests, and the order in which a process stops."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from ergo_agent.ending import Ending
from ergo_agent.listening import Listener, WebServer

from .api.app import build_app
from .api.connections import Connection, Newcomers
from .api.metering import Metered
from .service import Service

_KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's 60, or it would send requests on connections that are closing."""
_LAST_REPLY_SECONDS = 3
_BACKLOG = 2048


class _Web(WebServer):
    def __init__(self, service: Service) -> None:
        newcomers = Newcomers()
        super().__init__(
            Metered(build_app(service)),
            http=partial(Connection, newcomers),
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            # asyncio accepts this many at a time. Each must be read before later ones push it out.
            backlog=max(1, newcomers.room // 8),
        )
        self.accepting: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listening in sockets or ():  # the system's own queue takes no descriptors
            listening.listen(_BACKLOG)
        self.accepting.set_result(None)


@asynccontextmanager
async def serving(
    service: Service, listener: Listener | None, ending: Ending
) -> AsyncIterator[None]:
    """Requests are answered until the runs have drained, so that probes see why it isn't ready."""
    if listener is None:
        yield
        return
    web = _Web(service)
    task = asyncio.create_task(web.serve([listener.socket]))
    task.add_done_callback(lambda _: ending.begin())
    try:
        await asyncio.wait([task, web.accepting], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        yield
    finally:
        await service.drain()
        web.should_exit = True
        await asyncio.wait([task], timeout=_LAST_REPLY_SECONDS)
        web.hang_up()  # on clients that neither read nor finish sending
        await task

"""One process that serves the API until it is told to stop."""

import socket

import uvicorn

from .api.app import build_app
from .config import Config
from .service import open_service


async def serve(config: Config, listener: socket.socket) -> None:
    async with open_service(config) as service:
        settings = uvicorn.Config(
            build_app(service), lifespan="off", access_log=False, timeout_graceful_shutdown=1
        )
        await uvicorn.Server(settings).serve([listener])

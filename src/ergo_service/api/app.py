"""The routes, put together."""

from fastapi import FastAPI, Request
from starlette.types import ASGIApp

from ergo_runtime import __version__
from ergo_runtime.errors import ErgoError

from ..service import Service
from . import approvals, events, openai, runs
from .failures import failure
from .guard import Guard
from .replies import Json

ROUTERS = [
    runs.router,
    approvals.router,
    events.router,
    openai.router,
]


def build_app(service: Service) -> ASGIApp:
    app = FastAPI(title="Ergo", version=__version__, docs_url=None, redoc_url=None)
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)

    @app.exception_handler(ErgoError)
    async def explain(_: Request, error: ErgoError) -> Json:
        return failure(error)

    return Guard(app, service)

"""The routes, put together."""

from functools import cache

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from ergo_runtime import __version__
from ergo_runtime.errors import ErgoError

from ..keyring import Keyring
from ..service import Service
from ..settings.sign_ins import SignIns
from . import (
    access,
    agents,
    approvals,
    attachments,
    choices,
    console,
    events,
    health,
    openai,
    proposals,
    runs,
    session_changes,
    sessions,
    settings,
    webhooks,
)
from .description import describe
from .failures import explain
from .guard import Guard
from .replies import Json

ROUTERS = [
    access.router,
    health.router,
    runs.router,
    approvals.router,
    proposals.router,
    sessions.router,
    session_changes.router,
    attachments.router,
    agents.router,
    choices.router,
    events.router,
    webhooks.router,
    settings.router,
    openai.router,
    console.router,
]


def build_app(service: Service) -> ASGIApp:
    app = FastAPI(
        title="Ergo",
        version=__version__,
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: to_camel(route.name),
    )
    app.state.service = service
    app.state.sign_ins = SignIns(service)
    app.state.keyring = keyring = Keyring(service.database, service.config.token)
    document = cache(lambda: describe(app))

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Json:
        return Json(document())

    for router in ROUTERS if service.serves else [health.router]:
        app.include_router(router)
    for kind in (ErgoError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, explain)
    return Guard(app, service, keyring)

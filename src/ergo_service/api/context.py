"""What a route gets beside its input."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from ..callers import Caller, Scope
from ..service import Service
from ..storage.paging import PLACE
from .bodies import ID
from .origins import is_local


class Call:
    """The guard has found the caller before any route runs."""

    __slots__ = ("caller", "request", "service")

    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.service
        self.caller: Caller = request.scope["caller"]

    @property
    def local(self) -> bool:
        return is_local(self.service.config, self.request.headers)

    def owner(self, everyone: bool, session_id: str | None = None) -> str | None:
        """Whose things a listing shows. None is everyone's, as when an admin names a session."""
        if everyone:
            self.caller.require("admin")
        return None if everyone or (session_id and self.caller.is_admin) else self.caller.name


def _needing(*scopes: Scope) -> object:
    async def call(request: Request) -> Call:
        found = Call(request)
        for scope in scopes:
            found.caller.require(scope)
        return found

    return Depends(call)


Reading = Annotated[Call, _needing()]
Running = Annotated[Call, _needing("run")]
Approving = Annotated[Call, _needing("approve")]
Administering = Annotated[Call, _needing("admin")]

PathId = Annotated[str, Path(pattern=ID)]
InSession = Annotated[str | None, Query(alias="sessionId", pattern=ID)]
PageSize = Annotated[int, Query(ge=1, le=200)]
Cursor = Annotated[int | None, Query(ge=0, le=2**53, description="From the page before.")]
PlaceCursor = Annotated[str | None, Query(pattern=PLACE, description="From the page before.")]
Everyone = Annotated[bool, Query(alias="all", description="Every caller's, for an admin.")]

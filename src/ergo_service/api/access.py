"""Who is asking, signing in and out, and named tokens."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from pydantic import Field

from .. import sign_in, tokens
from ..callers import Scope
from ..errors import Unauthorized
from ..records import Shown
from ..sign_in import SignedIn
from ..tokens import IssuedToken, TokenInfo
from ..work.workspaces import NAME
from .bodies import Body
from .context import Administering, PageSize, Reading
from .replies import Json, Page, returns

router = APIRouter(prefix="/v1", tags=["access"])

_NAME = f"^{NAME}$"


class Me(Shown):
    caller: str
    token: str
    """The token's name."""
    scopes: list[Scope]
    """With those that `admin` implies."""
    loopback: bool
    """Only the server's own machine can reach it."""


class SignedOut(Shown):
    revoked: bool
    """False for a token that didn't come from signing in: it stays valid."""


class SignIn(Body):
    code: str = Field(max_length=200)


class NewToken(Body):
    name: str = Field(pattern=_NAME)
    """Approvals record it, so it is never used twice."""
    caller: str | None = Field(default=None, pattern=_NAME)
    """Whose sessions and workspaces it reaches. By default its name."""
    scopes: list[Scope] = Field(default=["run"], min_length=1, max_length=10)
    expires_in: int | None = Field(default=None, gt=0, le=tokens.MAX_SECONDS)
    """Seconds. By default it doesn't expire."""


@router.get("/me", **returns(Me))
async def get_me(call: Reading) -> Json:
    """Whom the token stands for, and what it may do."""
    caller = call.caller
    scopes = [scope for scope in tokens.SCOPES if caller.is_admin or scope in caller.scopes]
    return Json(Me(caller.name, caller.token, scopes, call.service.config.loopback))


@router.post("/sign-in", name="sign_in", **returns(SignedIn))
async def redeem_code(request: Request, body: SignIn) -> Json:
    """Swap the code of a one-time link for a token that expires."""
    try:
        return Json(await sign_in.redeem(request.app.state.service.database, body.code))
    except Unauthorized as error:  # a good code passes, however many bad ones came before it
        raise request.scope["throttled"] or error from None


@router.post("/sign-out", **returns(SignedOut))
async def sign_out(call: Reading) -> Json:
    """Revoke this request's token, if it came from signing in."""
    revoked = await sign_in.sign_out(call.service.database, call.request.scope["digest"])
    await call.request.app.state.keyring.catch_up()
    return Json(SignedOut(revoked))


@router.post("/tokens", **returns(IssuedToken, 201))
async def create_token(call: Administering, body: NewToken) -> Json:
    """Only this reply has the secret."""
    database = call.service.database
    issued = await tokens.create(database, body.name, body.caller, body.scopes, body.expires_in)
    await call.request.app.state.keyring.catch_up()
    return Json(issued, 201)


@router.get("/tokens", **returns(Page[TokenInfo]))
async def list_tokens(
    call: Administering,
    cursor: Annotated[str | None, Query(pattern=_NAME)] = None,
    limit: PageSize = 50,
) -> Json:
    """By name, with the revoked and the expired."""
    found = await tokens.listing(call.service.database, cursor or "", limit + 1)
    return Json(Page(found[:limit], found[limit - 1].name if len(found) > limit else None))


@router.post("/tokens/{name}/revoke", **returns(TokenInfo))
async def revoke_token(call: Administering, name: Annotated[str, Path(pattern=_NAME)]) -> Json:
    """Every instance refuses it, and ends its streams, within three seconds. Its runs go on."""
    revoked = await tokens.revoke(call.service.database, name)
    await call.request.app.state.keyring.catch_up()
    return Json(revoked)

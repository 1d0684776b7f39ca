"""How a request to an HTTP server is authorised. Nothing here opens a browser."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    OAuthError,
    OAuthUnavailableError,
    UserAuth,
)

from ...errors import ErgoError
from .config import ServerConfig
from .oauth_account import Account

_Flow = AsyncGenerator[httpx2.Request, httpx2.Response]


class SignInError(ErgoError, OAuthError):
    """As an `OAuthError`, it fails one request and leaves the connection open."""


def auth_for(name: str, config: ServerConfig) -> httpx2.Auth | None:
    """For a server that is given no Authorization header. A password in its URL stands for one."""
    return None if httpx2.URL(config.url or "").userinfo else _SignedIn(Account(name, config))


class _SignedIn(httpx2.Auth):
    """The stored tokens, if there are any. The SDK refreshes them under a lock in the store."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._user: UserAuth | None = None

    async def async_auth_flow(self, request: httpx2.Request) -> _Flow:
        account = self._account
        try:
            # A server that has never asked for a sign-in doesn't pay for the store.
            if not (account.folder and os.path.isdir(account.folder)):
                response = yield request
                if challenge := Challenge.from_response(response, account.url):
                    error = AuthorizationRequiredError(reason="no_tokens")
                    error.challenge = challenge
                    raise error
                return
            self._user = self._user or await account.user()
            async with aclosing(self._user.async_auth_flow(request)) as flow:
                outgoing = await anext(flow)
                while True:
                    try:
                        outgoing = await flow.asend((yield outgoing))
                    except StopAsyncIteration:
                        return
        except OAuthError as error:
            self._user = None  # the next sign-in may be with another issuer
            if isinstance(error, AuthorizationRequiredError) and error.challenge:
                await account.remember(error.challenge)
            raise _explained(account, error) from None


def _explained(account: Account, error: OAuthError) -> SignInError:
    fix = f"Run `ergo mcp login {account.name}`."
    if not account.folder:
        fix = "Give it a bearer_token, or a token_folder to sign in with."
    if isinstance(error, OAuthUnavailableError):
        return SignInError(f"Its sign-in can't be renewed now: {error}.", "Try again later.")
    if error.reason == "insufficient_scope":
        return SignInError("It needs more permissions than you granted.", fix)
    if isinstance(error, AuthorizationRequiredError):
        return SignInError("It needs you to sign in.", fix)
    return SignInError(f"Its sign-in doesn't work: {error}.", fix)

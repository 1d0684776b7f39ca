"""How a request to an HTTP server is authorised. Nothing here opens a browser."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    BearerAuth,
    Challenge,
    OAuthError,
    OAuthUnavailableError,
    UserAuth,
)

from .config import ServerConfig
from .oauth_account import Account

_Flow = AsyncGenerator[httpx2.Request, httpx2.Response]


def auth_for(name: str, config: ServerConfig) -> httpx2.Auth:
    """For any server with a `url`. A refusal raises `OAuthError`, which names the next step."""
    own_header = "authorization" in map(str.lower, config.headers)
    has_userinfo = bool(httpx2.URL(config.url or "").userinfo)
    if config.bearer_token or own_header or has_userinfo:
        return _Given(name, config)
    return _SignedIn(Account(name, config))


class _Given(httpx2.Auth):
    """Credentials that the configuration holds."""

    def __init__(self, name: str, config: ServerConfig) -> None:
        self._name, self._source = name, config.source or "its configuration"
        self._url = url = httpx2.URL(config.url or "")
        self._inner = (
            httpx2.BasicAuth(url.username, url.password) if url.userinfo else httpx2.Auth()
        )
        if config.bearer_token:  # the user wrote the address, so plain HTTP is their choice
            self._inner = BearerAuth(config.bearer_token.strip(), allow_insecure_http=True)

    async def async_auth_flow(self, request: httpx2.Request) -> _Flow:
        if request.url.netloc != self._url.netloc:
            raise OAuthError(f"The credentials of '{self._name}' are for another address.")
        async with aclosing(self._inner.async_auth_flow(request)) as flow:
            response = yield await anext(flow)
        if response.status_code == 401:
            fix = f"Check them in {self._source}."
            raise OAuthError(f"'{self._name}' refused its credentials. {fix}")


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
            raise OAuthError(_advice(account, error), reason=error.reason) from None


def _advice(account: Account, error: OAuthError) -> str:
    login = f"Run `ergo mcp login {account.name}`."
    if not account.folder:
        login = "Give it a bearer token, or a token folder and a sign-in."
    if isinstance(error, OAuthUnavailableError):
        return f"The sign-in to '{account.name}' can't be renewed now: {error}. Try again later."
    if error.reason == "insufficient_scope":
        return f"'{account.name}' needs more permissions than you granted. {login}"
    if isinstance(error, AuthorizationRequiredError):
        return f"'{account.name}' needs you to sign in. {login}"
    return f"The sign-in to '{account.name}' doesn't work: {error}. {login}"

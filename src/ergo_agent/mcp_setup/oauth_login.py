"""Signing in to a server and out of it, when the user asks for that."""

from collections.abc import Awaitable, Callable

from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.integrations.mcp.oauth_account import Account

_FIXES = {
    "access_denied": "Try again, and accept.",
    "expired": "Try again, and finish within five minutes.",
    "insecure_server_url": "Use its https address.",
    "issuer_not_listed": "If you expect a new issuer, run `ergo mcp logout {name}` first.",
    "port_unavailable": "Close the program that has the port, or set another oauth.callbackPort.",
}


async def login(
    name: str, config: ServerConfig, open_url: Callable[[str], Awaitable[object]]
) -> tuple[str, ...]:
    """`open_url` shows the user a page. Gives the scopes that were granted."""
    source = config.source or None
    if not config.url:
        cause = f"'{name}' is a program, and has no sign-in."
        raise InputError(cause, "Give it a key under env.", path=source)
    if config.bearer_token or "authorization" in map(str.lower, config.headers):
        cause = f"'{name}' has credentials of its own, which a sign-in would not replace."
        raise InputError(cause, "Take them out first.", path=source)
    account = Account(name, config)
    try:
        user, challenge = await account.user(discover=True), await account.take_challenge()
        try:
            await authorize_in_browser(user, challenge, open_url=open_url)
        except BaseException:
            if challenge:
                await account.remember(challenge)
            raise
        return (await user.status()).scopes
    except PreRegistrationRequiredError as error:
        cause = f"{error.issuer} doesn't register clients by itself."
        fix = (
            "Register one there, with the redirect http://127.0.0.1:PORT/callback, "
            "and set oauth.clientId and oauth.callbackPort."
        )
        raise InputError(cause, fix, path=source) from None
    except OAuthError as error:
        # The SDK's later sentences advise its own callers, with names that a user can't set.
        cause = f"The sign-in to '{name}' failed: {str(error).partition('. ')[0]}."
        for secret in config.secrets:
            cause = cause.replace(secret, "[hidden]")
        fix = _FIXES.get(error.reason, "Check its URL and oauth settings.").format(name=name)
        raise ErgoError(cause, fix, path=source) from None


async def revoke(name: str, config: ServerConfig) -> bool | None:
    """Deletes its tokens. Gives whether their issuer revoked them, or None if there were none."""
    try:
        user = await Account(name, config).user()
        return await user.delete_tokens() if await user.get_tokens() else None
    except OAuthError:  # a store that can't be read, or an entry that has changed
        return False

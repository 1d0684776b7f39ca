"""A server's stored sign-in."""

import os
import shutil

from ergo_runtime.integrations.mcp.config import ServerConfig

from .servers import McpSetup


async def is_signed_in(name: str, config: ServerConfig) -> bool:
    if not (config.token_folder and os.path.isdir(config.token_folder)):
        return False
    from mcp.client.oauth import OAuthError

    from ergo_runtime.integrations.mcp.oauth_account import Account

    try:
        return bool(await (await Account(name, config).user()).get_tokens())
    except OAuthError:
        return False


async def sign_out(setup: McpSetup, name: str) -> str:
    """Gives the sentence to show."""
    server = setup.find(name)
    if server is None:
        raise setup.missing(name)
    name, folder = server.entry.name, setup.token_folder(server.entry)
    revoked = None
    if folder.is_dir():
        from .oauth_login import revoke

        revoked = await revoke(name, server.config) if server.config else False
        shutil.rmtree(folder)  # with the tokens of any address that it had before
    if revoked is None:
        return f"You were not signed in to {name}."
    return f"Signed out of {name}." + ("" if revoked else " Its tokens are deleted, not revoked.")

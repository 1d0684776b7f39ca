"""What `ergo mcp` and the chat's /mcp both do. Each gives the sentences to show."""

import shutil
from collections.abc import Callable

from ergo_agent.host import Host
from ergo_agent.mcp_setup.editing import NewServer, add_server

from .browser import open_browser


def add(host: Host, new: NewServer, reread: Callable[[], Host]) -> tuple[str, list[str]]:
    """What was done, and warnings."""
    entry, warnings = add_server(host, new)
    servers = reread().mcp.servers
    added = (s for s in servers if (s.entry.name, s.entry.path) == (entry.name, entry.path))
    warnings += [f"{s.fault.cause} {s.fault.fix}" for s in added if s.fault]
    return f"Added {entry.name} to {entry.path}.", warnings


async def sign_in(host: Host, name: str, tell: Callable[[str], None], *, browser: bool) -> str:
    name, config = host.mcp.usable(name)
    from ergo_runtime.integrations.mcp.oauth_login import login

    async def show(url: str) -> None:
        tell(f"To sign in to {name}, open {url}")
        if browser:
            open_browser(url, host.env)

    scopes = await login(name, config, show)
    return f"Signed in to {name}{', with ' if scopes else ''}{' '.join(scopes)}."


async def sign_out(host: Host, name: str) -> str:
    server = host.mcp.find(name)
    if server is None:
        raise host.mcp.missing(name)
    name, folder = server.entry.name, host.mcp.token_folder(server.entry)
    revoked = None
    if folder.is_dir():
        from ergo_runtime.integrations.mcp.oauth_login import revoke

        revoked = await revoke(name, server.config) if server.config else False
        shutil.rmtree(folder)  # with the tokens of any address that it had before
    if revoked is None:
        return f"You were not signed in to {name}."
    return f"Signed out of {name}." + ("" if revoked else " Its tokens are deleted, not revoked.")

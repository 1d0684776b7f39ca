"""What `ergo mcp` and the chat's /mcp both do. Each gives the sentences to show."""

from collections.abc import Callable

from ergo_agent.host import Host
from ergo_agent.mcp_setup.editing import NewServer, add_server

from .browser import open_browser


def add(host: Host, new: NewServer, reread: Callable[[], Host]) -> tuple[str, list[str]]:
    """What was done, and warnings."""
    entry = add_server(host, new)
    servers = reread().mcp.servers
    added = (s for s in servers if (s.entry.name, s.entry.path) == (entry.name, entry.path))
    warnings = [f"{s.fault.cause} {s.fault.fix}" for s in added if s.fault]
    return f"Added {entry.name} to {entry.path}.", warnings


async def sign_in(host: Host, name: str, tell: Callable[[str], None], *, browser: bool) -> str:
    name, config = host.mcp.usable(name)
    from ergo_agent.mcp_setup.oauth_login import login

    async def show(url: str) -> None:
        tell(f"To sign in to {name}, open {url}")
        if browser:
            open_browser(url, host.env)

    scopes = await login(name, config, show)
    return f"Signed in to {name}{', with ' if scopes else ''}{' '.join(scopes)}."

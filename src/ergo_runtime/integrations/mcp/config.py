"""How to reach one MCP server: an entry of `mcpServers`, with its variables already expanded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from ...errors import InputError

Transport = Literal["stdio", "http", "sse"]
Sampling = Literal["ask", "allow", "deny"]

# With no `__` inside and no `_` at an end, `mcp__SERVER__TOOL` can be read in one way only.
NAME = re.compile(r"[A-Za-z0-9-]+(?:_[A-Za-z0-9-]+)*")
MAX_NAME = 40


def check_name(name: str) -> None:
    if len(name) > MAX_NAME or not NAME.fullmatch(name):
        fix = f"Use up to {MAX_NAME} ASCII letters, digits and '-', with single '_' between them."
        raise InputError(f"'{name}' can't be an MCP server's name.", fix)


@dataclass(frozen=True, slots=True, kw_only=True)
class OAuthConfig:
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    scopes: Sequence[str] = ()
    redirect_port: int | None = None
    redirect_url: str | None = None
    """On loopback, for a client that was registered with this very address."""
    issuer: str | None = None
    client_metadata_url: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerConfig:
    """A `command` or a `url`. Whatever may hold a secret is left out of its repr."""

    command: str | None = None
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """On top of the allowlisted environment."""
    cwd: str | None = None
    """By default the runtime's workspace."""
    url: str | None = field(default=None, repr=False)
    sse: bool = False
    """The `url` speaks the old HTTP+SSE transport."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    bearer_token: str | None = field(default=None, repr=False)
    oauth: OAuthConfig | None = None
    token_folder: str | None = None
    """Where its OAuth sign-in is kept, should it ask for one."""
    timeout: float = 120
    """Seconds that a request may go without an answer or progress."""
    startup_timeout: float = 30
    trust_hints: bool = False
    """Whether a tool that calls itself read-only runs as one."""
    sampling: Sampling = "ask"
    roots: Sequence[str] | None = None
    """The folders that it is told to work in. By default the workspace, unless `args` name one."""
    tool_filter: Mapping[str, bool] = field(default_factory=dict)
    """Whether a tool is offered: the first pattern that fits its own name decides. Else it is."""
    secrets: Sequence[str] = field(default=(), repr=False)
    """Further text to keep out of logs, such as a variable's value within `args` or `url`."""
    source: str = ""
    """The file that it came from, for messages."""

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise InputError(*fault, path=self.source or None)

    def _fault(self) -> tuple[str, str] | None:
        if bool(self.command) == bool(self.url):
            return "An MCP server needs either a command or a URL.", "Give one of the two."
        if isinstance(self.args, str):
            return "An MCP server's args are one string.", "Give a list."
        if self.url and not _is_web_address(self.url):
            return "An MCP server's URL is not a web address.", "Write http(s)://HOST/PATH."
        if not (self.timeout > 0 and self.startup_timeout > 0):
            return "An MCP server's timeout is not above 0.", "Give a number of seconds."
        if self.sampling not in ("ask", "allow", "deny"):
            return f"An MCP server's sampling is '{self.sampling}'.", "Use ask, allow or deny."
        return None

    def offers(self, tool: str) -> bool:
        rules = self.tool_filter.items()
        return next(
            (on for pattern, on in rules if fnmatchcase(tool.lower(), pattern.lower())), True
        )

    @property
    def transport(self) -> Transport:
        return "stdio" if self.command else "sse" if self.sse else "http"


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

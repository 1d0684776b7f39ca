"""What Ergo's HTTP servers share: the socket, the names it is known by, and uvicorn's set-up."""

import ipaddress
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from ergo_runtime.errors import InputError

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?", re.ASCII | re.IGNORECASE)
_SHORT_TOKEN = 16


class Listener:
    """`names` are the further ones that clients know it by, as through a proxy."""

    def __init__(self, host: str, port: int, names: Sequence[str] = ()) -> None:
        if odd := next((name for name in names if not _HOST.fullmatch(name)), None):
            raise InputError(f"'{odd}' is not a host.", "Write NAME or NAME:PORT.")
        host = host.strip("[]") or _LOOPBACK[0]
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:
            cause = f"Can't listen on {host}, port {port}: {error}."
            raise InputError(cause, "Choose another --host or --port.") from None
        # Connections inherit it. Without it, each reply would wait 40 ms for an acknowledgement.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = self.socket.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        self.is_loopback = bound.is_loopback
        own = f"[{host}]" if ":" in host else host
        self.url = f"http://{own}:{port}"
        self.local_url = self.url
        """For a browser on this machine."""
        if bound.is_unspecified:
            self.local_url = f"http://{_LOOPBACK[2 if ':' in host else 0]}:{port}"
        self.hosts = (own, *_LOOPBACK, *names)
        """They count on any port, for a tunnel."""
        self.origins = (
            *(f"http://{name}:{port}" for name in (own, *_LOOPBACK)),
            *(f"{scheme}://{name}" for name in names for scheme in ("http", "https")),
        )
        """A page from another port is another program's."""

    def warnings(self, token: str) -> Iterator[str]:
        """`token` is the one that the user chose, if any."""
        if 0 < len(token) < _SHORT_TOKEN:
            yield "ERGO_TOKEN is short enough to guess. Unset it to have one made."
        if not self.is_loopback:
            yield "Other machines can connect, and nothing is encrypted. Use a TLS proxy."


class WebServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, **settings: Any) -> None:
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        super().__init__(
            uvicorn.Config(app, lifespan="off", ws="none", proxy_headers=False, **quiet, **settings)
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the command's."""
        yield

    def hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()

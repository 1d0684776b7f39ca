"""Which `Host` and `Origin` a request may have, so that no other site's page gets an answer."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import ip_address

from starlette.datastructures import Headers

from ..config import Config
from ..errors import Forbidden

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]{2,45})\]|([a-z0-9_.-]{1,253}))(?::[0-9]{1,5})?")
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_OF_A_PROXY = ("forwarded", "x-forwarded-", "x-real-ip", "via")


class Origins:
    def __init__(self, config: Config) -> None:
        self._loopback = config.loopback
        self._pages = {name.lower().split("://")[-1].rstrip("/") for name in config.allow_hosts}
        self._patterns = [_name_of(pattern) or pattern for pattern in self._pages]
        self.check = lru_cache(256)(self._check)

    def _check(self, host: str, origin: str | None) -> None:
        name = _name_of(host := host.lower())
        if not name:
            raise Forbidden("The Host header is missing or malformed.", code="foreign-host")
        if not (self._is_own(name) or any(fnmatchcase(name, one) for one in self._patterns)):
            fix = f"Its operator can add `--allow-host {name}`."
            raise Forbidden(f"This server doesn't answer to '{name}'.", fix, code="foreign-host")
        if origin is None:
            return
        page = origin.lower().partition("://")[2]
        if page != host and page not in self._pages:  # another port is another program's
            cause = "The Origin header names another site, whose pages may not call this server."
            fix = "Behind a proxy, give the public name with `--allow-host`."
            raise Forbidden(cause, fix, code="foreign-origin")

    def _is_own(self, name: str) -> bool:
        """No stranger can point an address, or a name without a dot, at this server."""
        try:
            return ip_address(name).is_loopback or not self._loopback
        except ValueError:
            return name.rpartition(".")[2] == "localhost" or not (self._loopback or "." in name)


def is_local(config: Config, headers: Headers) -> bool:
    """Whether a request was made on the server's own machine, and came through no proxy."""
    host = headers.get("host", "").lower()
    own_page = headers.get("origin", f"http://{host}").lower() == f"http://{host}"
    relayed = any(name.startswith(_OF_A_PROXY) for name in headers)
    return config.loopback and _name_of(host) in _THIS_MACHINE and own_page and not relayed


def _name_of(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority)
    return found[1] or found[2] if found else ""

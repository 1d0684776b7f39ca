"""Checking a base URL, and finding the proxy for it."""

import re
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, parse_qsl, urlsplit

from msgspec import Struct

from ..errors import InputError
from ..tools.environment import KEY_NAME

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.-]+|[0-9a-f:.]+(%[\w.-]+)?")
_VERSION = re.compile(r"/v\d\w*(/|$)")
_KEY_IN_PATH = re.compile(r"/[sp]k-[\w-]{20}")
_KEY_PARAMETER = re.compile(f"{KEY_NAME.pattern}|pwd|^code$", re.IGNORECASE)


class Address(Struct, frozen=True):
    scheme: str
    host: str
    port: int
    path: str
    query: str

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}"

    @property
    def url(self) -> str:
        return f"{self}?{self.query}" if self.query else str(self)

    @property
    def loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return self.origin + self.path


def parse_address(
    base_url: str, path: str, source: str = "The base URL", root: str = ""
) -> Address:
    """The address of `path` under a base URL. No error repeats the URL: it may hold a secret.

    `root` goes between them, unless the base URL names a version.
    """
    parts = split_url(base_url.strip())
    if parts is None or parts.fragment:
        raise InputError(
            f"{source} is not an http or https URL with a valid host and port.",
            "Write it like http://localhost:8080/v1.",
        )
    query = parse_qsl(parts.query, keep_blank_values=True)
    if (
        "@" in parts.netloc
        or _KEY_IN_PATH.search(parts.path)
        or any(_KEY_PARAMETER.search(name) or (v or name).startswith("sk-") for name, v in query)
    ):
        raise InputError(
            f"{source} holds what looks like a password or key, and base URLs are kept in logs.",
            "Take it out, and put the key in ERGO_API_KEY.",
        )
    base = parts.path.rstrip("/")
    path, _, own_query = (path if _VERSION.search(base) else root + path).partition("?")
    overlap = next(size for size in range(len(path), -1, -1) if _ends_in(base, path, size))
    port = parts.port or _PORTS[parts.scheme]
    both = "&".join(dict.fromkeys(filter(None, (parts.query, own_query))))
    return Address(parts.scheme, parts.hostname or "", port, base + path[overlap:], both)


def proxy_for(address: Address, env: Mapping[str, str]) -> str | None:
    """The proxy's URL. This machine is never reached through one."""
    name = f"{address.scheme}_proxy"
    name = name if name in env else name.upper()
    proxy = env.get(name, "").strip()
    if not proxy or address.loopback or _exempt(address, env):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if split_url(proxy) is None:
        raise InputError(
            f"{name} is not an http or https URL with a valid host and port.",
            f"Correct it, or add {address.host} to NO_PROXY.",
        )
    return proxy


def _exempt(address: Address, env: Mapping[str, str]) -> bool:
    names = env.get("no_proxy", env.get("NO_PROXY", "")).lower().replace(",", " ").split()
    names = [name.removesuffix(f":{address.port}") if _has_port(name) else name for name in names]
    return any(name == "*" or _covers(name, address.host) for name in names)


def _has_port(name: str) -> bool:
    return name.count(":") == 1 or "]:" in name


def _covers(name: str, host: str) -> bool:
    try:
        number = ip_address(host)
    except ValueError:
        return f".{host}".endswith("." + name.lstrip("*."))
    try:
        return number in ip_network(name.strip("[]"), strict=False)
    except ValueError:
        return False


def _ends_in(base: str, path: str, size: int) -> bool:
    """Whether `base` ends in the first `size` characters of `path`, and those are whole parts."""
    return base.endswith(path[:size]) and path[size : size + 1] in ("", "/")


def split_url(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        return None
    valid = parts.scheme in _PORTS and _HOST.fullmatch(host) and port != 0
    return parts if valid and url.isprintable() and " " not in url else None

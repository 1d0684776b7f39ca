"""What a server's entry gives away, and what makes it that server and no other."""

import hashlib
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote, urlsplit

from ...providers.endpoint import SHORTEST_SECRET
from ...text import json_text
from ...tools.environment import KEY_NAME
from ...written_keys import SURELY_KEY
from .config import ServerConfig

_SWITCHES = ("true", "false", "none", "null")
_SHORTEST_WORD = 4
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ROUNDS = 10_000


def secrets_of(config: ServerConfig) -> Iterator[str]:
    yield from config.secrets
    yield config.bearer_token or ""
    yield (config.oauth and config.oauth.client_secret) or ""
    args = [str(arg) for arg in config.args]
    options = [
        arg.partition("=")[::2] if "=" in arg else (arg, after)
        for arg, after in zip(args, [*args[1:], ""], strict=False)
        if arg.startswith("-")
    ]
    query = parse_qsl(urlsplit(config.url or "").query)
    for name, value in (*config.env.items(), *config.headers.items(), *options, *query):
        if KEY_NAME.search(name) and not value.startswith(("/", "http", "--")):
            forms = (value.strip(), value.strip().rpartition(" ")[2])
            surely = SURELY_KEY.search(name)
            yield from (form for form in forms if surely or len(form) >= SHORTEST_SECRET)
    for text in (config.url or "", *args, *config.env.values()):
        for password in _URL_PASSWORD.findall(text):
            yield from (password, unquote(password))


def short_secrets(config: ServerConfig) -> re.Pattern[str] | None:
    """They may be ordinary words too, so they are looked for whole, and only in its own text."""
    short = {
        re.escape(spelling)
        for secret in secrets_of(config)
        if _SHORTEST_WORD <= len(secret) < SHORTEST_SECRET and secret.lower() not in _SWITCHES
        for spelling in (secret, json_text(secret)[1:-1])
    }
    any_one = "|".join(sorted(short, key=len, reverse=True))
    return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nt]))(?:{any_one})(?![^\W_])") if short else None


def fingerprint(config: ServerConfig, cwd: str) -> bytes:
    """A variable or header may pick the database, so those count. A new bearer token doesn't.

    It is slow on purpose: logs hold what is made from it, and the entry may hold a password.
    """
    headers = {k.lower(): v for k, v in config.headers.items() if k.lower() != "authorization"}
    facts = (
        [config.command, list(config.args), sorted(config.env.items()), cwd]
        if config.command
        else [config.url, sorted(headers.items())]
    )
    return hashlib.pbkdf2_hmac("sha256", json_text(facts).encode(), b"ergo-mcp", _ROUNDS)

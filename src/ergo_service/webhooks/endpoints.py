"""The webhooks that the operator has named. No error here repeats an address or a secret."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ergo_runtime.errors import InputError
from ergo_runtime.providers.address import Address, proxy_for, split_url

NAME = r"[a-z][a-z0-9_]{0,39}"
MOST_WEBHOOKS = 20
_SHARED_SECRET = "ERGO_WEBHOOK_SECRET"
_SHORTEST_KEY = 24


@dataclass(frozen=True, slots=True)
class Webhook:
    name: str
    url: str = field(repr=False)
    proxy: str | None = field(repr=False)
    keys: tuple[bytes, ...] = field(repr=False)

    def headers(self, message_id: str, seconds: int, body: bytes) -> dict[str, str]:
        """As Standard Webhooks has them, with a signature for each key."""
        signed = f"{message_id}.{seconds}.".encode() + body
        signatures = (b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self.keys)
        return {
            "webhook-id": message_id,
            "webhook-timestamp": str(seconds),
            "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
        }


def read_webhooks(
    flags: Sequence[str], secrets: Mapping[str, str], env: Mapping[str, str]
) -> tuple[Webhook, ...]:
    found: dict[str, Webhook] = {}
    for given in (*flags, *secrets.get("ERGO_WEBHOOKS", "").split()):
        name, equals, url = given.partition("=")
        if not (equals and re.fullmatch(NAME, name)):
            fix = "NAME is a small letter, then up to 39 small letters, digits or underscores."
            raise InputError("A webhook is not written as NAME=URL.", fix)
        if name in found:
            raise InputError(f"Two webhooks are named '{name}'.", "Rename one.")
        if (parts := split_url(url)) is None:
            cause = f"The address of the webhook '{name}' is not an http or https URL."
            raise InputError(cause, f"Write it like {name}=https://example.com/hook.")
        port = parts.port or (443 if parts.scheme == "https" else 80)
        proxy = proxy_for(Address(parts.scheme, parts.hostname or "", port, "", ""), env)
        found[name] = Webhook(name, url, proxy, _keys(name, secrets))
    if len(found) > MOST_WEBHOOKS:
        fix = "Let one receiver pass the messages on."
        raise InputError(f"There are more than {MOST_WEBHOOKS} webhooks.", fix)
    return tuple(found.values())


def _keys(name: str, secrets: Mapping[str, str]) -> tuple[bytes, ...]:
    own = f"{_SHARED_SECRET}_{name.upper()}"
    variable = own if secrets.get(own) else _SHARED_SECRET
    making = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
    if not (words := secrets.get(variable, "").split()):
        cause = f"The webhook '{name}' has no secret in {own} or {_SHARED_SECRET}."
        raise InputError(cause, making)
    with suppress(ValueError):
        keys = tuple(b64decode(word.removeprefix("whsec_"), validate=True) for word in words)
        if min(map(len, keys)) >= _SHORTEST_KEY:
            return keys
    cause = f"A secret in {variable} is not whsec_ and at least {_SHORTEST_KEY} bytes in base64."
    raise InputError(cause, making)

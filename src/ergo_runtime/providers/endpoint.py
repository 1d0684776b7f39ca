"""Where a model's requests go, and with what."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from ..images import MAX_IMAGE_BYTES
from ..messages import InputKind, Usage
from ..text import excerpt, printable
from .address import Address

SHORTEST_SECRET = 12
"""Shorter keys are mostly placeholders such as "none", which other text may hold by chance."""
_LONGEST_QUOTE = 1000


Signer = Callable[[str, Sequence[bytes]], Awaitable[Mapping[str, str]]]
"""From a request's URL and the parts of its body to the headers that authorise it."""


class ModelInfo(Struct, frozen=True):
    """What the catalog knows of a model. None is unknown, and never a reason to refuse."""

    inputs: frozenset[InputKind] | None = None
    reasoning: bool | None = None
    context_window: int | None = None
    max_tokens: int | None = None
    quirks: Mapping[str, Any] = {}
    """Ways in which its server departs from the protocol, named as in Pi's `compat`."""
    price: Callable[[Usage], float | None] | None = None
    """US dollars for one request."""
    max_image_bytes: int = MAX_IMAGE_BYTES


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: Address
    at_vendor: bool
    """Only the vendor's own server is sent more than the plainest request."""
    key: str | None = field(repr=False)
    key_advice: str
    """What to do if the server refuses the key, or the lack of one."""
    proxy: str | None = field(repr=False)
    idle_timeout: float
    hidden: tuple[str, ...] = field(repr=False)
    info: ModelInfo = field(default_factory=ModelInfo)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The user's own, which outrank the protocol's."""
    signer: Signer | None = field(default=None, repr=False)

    def quote(self, text: str) -> str:
        """A server's words as one short line, without the keys that servers like to echo."""
        for key in self.hidden:
            if len(key) >= SHORTEST_SECRET:
                text = text.replace(key, "[key]")
            else:
                text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
        return printable(excerpt(" ".join(text.split()), _LONGEST_QUOTE))

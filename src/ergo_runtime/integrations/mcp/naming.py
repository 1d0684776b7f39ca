"""Names for a server's tools that every provider takes, and that don't depend on any order."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...resources.aliases import server_tool

_LONGEST = 64
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")


class Names(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    likenesses: tuple[str, ...]


def parts_of(name: str) -> tuple[str, str]:
    """The server and the tool that a profile or a rule names, in lower case. `*` is every one."""
    return mcp_parts((server_tool(name) or name).lower()) or ("", "")


def mcp_parts(name: str) -> tuple[str, str] | None:
    """The same of a name in our own spelling, in its own case. None if it is no server's."""
    if name.startswith("mcp:"):
        return name[4:], "*"
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return (server, tool) if name.startswith("mcp__") and server and tool else None


def names_for(server: str, own_names: Sequence[str]) -> list[Names]:
    """A name that has to change ends in a digest of the original, whatever others there are."""
    spellings = Counter(own.lower() for own in own_names)
    return [_names(server, own, twin=spellings[own.lower()] > 1) for own in own_names]


def _names(server: str, own: str, *, twin: bool) -> Names:
    """Rules ignore case, so of tools that differ only in that, at most one keeps its name."""
    written, plain = f"mcp__{server}__{own}", f"mcp__{server}__{_ILLEGAL.sub('_', own)}"
    whole = (f"mcp:{server}", f"mcp__{server}")
    yields = twin and own != own.lower()
    if written == plain and len(plain) <= _LONGEST and not yields:
        return Names(written, whole, ())
    digest = hashlib.sha256(own.encode()).hexdigest()[:8]
    name = f"{plain[: _LONGEST - 9]}_{digest}"
    return (
        Names(name, whole, (written, plain)) if yields else Names(name, (*whole, written), (plain,))
    )

"""What servers have, as a host sees it. All of its text is the server's own, so show it as text."""

from typing import Any, Literal

from msgspec import Struct

from ...permissions.policy import Tier
from .config import Transport


class ServerStatus(Struct, frozen=True, rename="camel"):
    name: str
    transport: Transport
    state: Literal["idle", "connecting", "connected", "failed"]
    error: str = ""
    protocol: str = ""
    tools: int = 0


class ToolInfo(Struct, frozen=True, rename="camel"):
    server: str
    name: str
    """For profiles, rules and models: `mcp__SERVER__TOOL`."""
    own_name: str
    description: str
    tier: Tier
    schema: dict[str, Any]


class PromptArgument(Struct, frozen=True):
    name: str
    description: str = ""
    required: bool = False


class PromptInfo(Struct, frozen=True):
    server: str
    name: str
    description: str = ""
    arguments: tuple[PromptArgument, ...] = ()


class ResourceInfo(Struct, frozen=True, rename="camel"):
    server: str
    uri: str
    name: str
    description: str = ""
    mime_type: str = ""
    is_template: bool = False
    """Then `uri` has places to fill in, such as `{id}`."""

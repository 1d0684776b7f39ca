"""Agreeing on a protocol, and what the current one then asks of each request."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import mcp_types as types
from mcp.client.session import ClientSession
from mcp.client.subscriptions import listen
from mcp.shared import inbound
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ... import __version__
from .content import Json

CLIENT = {"name": "ergo", "version": __version__}
_LONGEST_PAUSE = 60


async def agree(session: ClientSession, patience: float) -> None:
    """Try the current protocol for that many seconds, and then the older ones."""
    if patience:
        try:
            async with asyncio.timeout(patience):
                await session.discover()
            return
        except ConnectionClosedError:
            raise
        except (MCPError, TimeoutError, ValueError, RuntimeError):
            pass
    try:
        await session.initialize()
    except MCPError as error:
        if error.code != types.UNSUPPORTED_PROTOCOL_VERSION:
            raise
        await session.discover()  # it was only slow to start


def is_current(version: str) -> bool:
    return version in MODERN_PROTOCOL_VERSIONS


def stamped(
    version: str, offered: Json, method: str, params: Json, schema: Json | None
) -> tuple[Json, dict[str, str]]:
    """The parameters and headers to send. `schema` is a tool's, if it wants headers of its own."""
    headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version}
    if not is_current(version):
        return params, headers
    headers[inbound.MCP_METHOD_HEADER] = method
    if key := inbound.NAME_BEARING_METHODS.get(method):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
    if schema:
        headers |= inbound.mcp_param_headers(inbound.x_mcp_header_map(schema), params["arguments"])
    meta = {
        types.PROTOCOL_VERSION_META_KEY: version,
        types.CLIENT_INFO_META_KEY: CLIENT,
        types.CLIENT_CAPABILITIES_META_KEY: offered,
    }
    return {**params, "_meta": meta}, headers


async def follow_changes(
    session: ClientSession, following: asyncio.Event, may_have_changed: Callable[[], None]
) -> None:
    """In the current protocol a server tells of changes only while a request for them is open."""
    pause = 1
    while True:
        with suppress(Exception):
            async with listen(session, tools_list_changed=True) as changes:
                if following.is_set():
                    may_have_changed()
                following.set()
                async for _ in changes:  # `Inflow` has already acted on it
                    pause = 1
        following.set()
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)

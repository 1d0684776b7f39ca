"""How a conversation with an agent opens, and one that goes no further: a test, or a sign-in."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from pydantic import ValidationError

from ... import __version__
from ...text import json_text
from .config import ExternalAgent
from .pipes import Fault, started
from .updates import parsed

AUTH_REQUIRED = -32000
SIGN_IN_REQUIRED = "sign-in-required"
"""The error code of a run that failed because its agent is not signed in."""
HELLO = {
    "protocolVersion": PROTOCOL_VERSION,
    "clientInfo": {"name": "ergo", "version": __version__},
    "clientCapabilities": {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True},
}
_TEST_SECONDS, _SIGN_IN_SECONDS = 60, 300


def explained(error: Exception) -> str:
    """It goes on from the agent's name."""
    if not isinstance(error, RequestError):
        return str(error)
    data = f" ({json_text(error.data)})" if error.data else ""
    return f"failed: {str(error).rstrip('.')}{data}."


def check_version(peer: schema.InitializeResponse) -> None:
    if (version := peer.protocol_version) != PROTOCOL_VERSION:
        raise Fault(f"speaks ACP version {version}, and Ergo version {PROTOCOL_VERSION}.")


def ways_to_sign_in(peer: schema.InitializeResponse) -> dict[str, str]:
    """Their names, by id."""
    # The SDK takes a method with no type for one that needs a terminal, which we don't lend.
    return {m.id: m.name for m in peer.auth_methods or [] if "type" not in m.model_fields_set}


@dataclass
class Greeting:
    ways: dict[str, str]
    needs_sign_in: bool = False


async def greet(
    agent: ExternalAgent, root: str, env: Mapping[str, str], sign_in_by: str | None = None
) -> Greeting:
    """Starts the agent and opens a session, but sends no prompt. Raises `Fault`."""
    if not os.path.isdir(root):
        raise Fault(f"has no workspace root: {root} is not a folder.", "Create it.")
    seconds = _SIGN_IN_SECONDS if sign_in_by else _TEST_SECONDS
    async with started([agent.command, *agent.args], root, env) as pipes:
        connection = Connection(_refuse, pipes)
        try:
            async with asyncio.timeout(seconds):
                return await _converse(connection, root, sign_in_by)
        except TimeoutError:
            raise Fault(f"has not answered in {seconds} seconds.") from None
        except ConnectionError:
            raise pipes.fault or Fault("has closed its connection.") from None
        except ValidationError:
            raise Fault("gave an answer that isn't ACP.") from None
        except RequestError as error:
            raise Fault(explained(error)) from None
        finally:
            await connection.close()


async def _converse(connection: Connection, root: str, method: str | None) -> Greeting:
    answer = await connection.send_request("initialize", HELLO)
    check_version(peer := parsed(schema.InitializeResponse, answer or {}))
    ways = ways_to_sign_in(peer)
    if method:
        if method not in ways:
            fix = f"Its methods are: {', '.join(ways) or 'none'}."
            raise Fault(f"has no sign-in method '{method}'.", fix)
        await connection.send_request("authenticate", {"methodId": method})
    try:
        await connection.send_request("session/new", {"cwd": root, "mcpServers": []})
    except RequestError as error:
        if error.code != AUTH_REQUIRED:
            raise
        return Greeting(ways, needs_sign_in=True)
    return Greeting(ways)


async def _refuse(method: str, params: Any, is_notification: bool) -> None:
    if not is_notification:
        raise RequestError.invalid_request({"details": "No prompt is under way."})

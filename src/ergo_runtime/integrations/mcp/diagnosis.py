"""What went wrong with a server, in words."""

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import PARSE_ERROR, URL_ELICITATION_REQUIRED
from pydantic import ValidationError

from ...errors import ErgoError
from ...text import json_text
from .failures import Failure, SessionLost

_MAY_HAVE_RUN = "The call may have had its effect, and was not sent again."


def failure(error: BaseException, name: str, status: int, ended: str, call: bool) -> Failure:
    """`status` is the request's in HTTP, and `ended` why the connection is gone, if it is."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SessionNotFoundError):
        return SessionLost()
    if isinstance(error, MCPError) and error.code == PARSE_ERROR and status == 200:  # the SDK's
        return unanswered("Its answer is not valid MCP.", call)
    unsure = isinstance(error, ConnectionClosedError) or status >= 500
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error, ended = error.__cause__, ""
        unsure = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    if isinstance(error, httpx2.HTTPStatusError):
        status = error.response.status_code
    words = _words(error, name, status, ended)
    return unanswered(words, call) if unsure else Failure(words)


def unanswered(words: str, call: bool) -> Failure:
    return Failure(f"{_MAY_HAVE_RUN} {words}" if call else words)


def _words(error: BaseException, name: str, status: int, ended: str) -> str:
    if isinstance(error, ErgoError | Failure):
        return str(error)
    if status in (401, 403):
        return f"It refused us (HTTP {status}). Check its token, or run `ergo mcp login {name}`."
    if isinstance(error, httpx2.HTTPStatusError):  # whose text has the URL
        return f"It answered with HTTP {status}."
    if isinstance(error, httpx2.LocalProtocolError):  # whose text has the header
        return "One of its headers can't be sent. Look for a line break in it."
    if isinstance(error, httpx2.RequestError):
        return f"The connection failed: {str(error).rstrip('.') or type(error).__name__}."
    if isinstance(error, ConnectionClosedError):
        return ended or f"{error.message}."
    if isinstance(error, MCPError):
        code = f"HTTP {status}" if status >= 400 else error.code
        more = f" {json_text(error.data)}" if error.data else ""
        if error.code == URL_ELICITATION_REQUIRED:
            more += " The user has to open that address first."
        return f"It said: {error.message} ({code}).{more}"
    if isinstance(error, ValidationError):
        return "What it sent is not valid MCP."
    return f"{type(error).__name__}: {error}"

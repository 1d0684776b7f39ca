"""Every error, in one shape. It is the one that OpenAI's clients read."""

import logging
import os
import re
from collections.abc import Mapping
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from ergo_runtime.errors import ErgoError, InputError, SessionBusy, StoreError
from ergo_runtime.text import excerpt, well_formed

from ..errors import Refusal, Unavailable, WrongType
from ..records import Shown
from .json_bodies import field_name
from .replies import Json

_CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "not-found",
    409: "conflict",
    413: "too-large",
    429: "rate-limit",
    431: "too-large",
}
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_OPERATORS_FIELDS = {"baseurl", "apikey", "allow", "cwd", "mcpservers", "root", "env", "trust"}
_FOLDERS = re.compile(r"(?<![\w/:.~-])/(?!v1/)(?:[^\s/'\"`]+/)+(?=[^\s/])")
_SHOWN_FAULTS, _LONGEST = 5, 2000

_log = logging.getLogger(__name__)


class Fault(Shown):
    message: str
    """The cause, and the next step."""
    code: str
    """A stable name for the kind of error."""


class Failure(Shown):
    error: Fault


def failure(error: Exception, scope: Mapping[str, Any] | None = None) -> Json:
    """Only an admin, known from the request's `scope`, learns of the server's own affairs."""
    if not isinstance(error, ErgoError):
        return _reply(500, "The server failed. Its log has the cause.", "internal")
    status, code, wait, message = 500, "internal", 0, str(error)
    if isinstance(error, Refusal):
        status, wait = error.status, error.retry_after
        code = _CODES.get(status, "bad-request")
    elif isinstance(error, InputError):
        status, code = 400, "bad-request"
    elif isinstance(error, SessionBusy):
        status, code = 409, "busy"
    elif isinstance(error, Unavailable):
        status, wait = 503, 2
    else:
        _log.error("A request failed: %s", error)
    if not ((caller := (scope or {}).get("caller")) and caller.is_admin):
        message = _discreet(error, status)
    headers = {"Retry-After": str(wait)} if wait else {}
    if status == 401:
        headers["WWW-Authenticate"] = 'Bearer realm="ergo"'
    if status == 408:
        headers["Connection"] = "close"
    return _reply(status, message, error.code or code, headers)


async def explain(request: Request, error: Exception) -> Json:
    """For what the framework and the routes raise."""
    if isinstance(error, RequestValidationError):
        return failure(_invalid(error), request.scope)
    if not isinstance(error, HTTPException):
        return failure(error, request.scope)
    status = error.status_code
    if status == 404:
        return _reply(404, "There is no such route. /openapi.json lists them.", "not-found")
    if status == 405:
        allowed = ", ".join(method for method in _METHODS if _is_routed(request, method))
        return _reply(405, f"This route takes only {allowed}.", "bad-method", {"Allow": allowed})
    return _reply(status, error.detail, _CODES.get(status, "bad-request"), error.headers)


def _reply(status: int, message: str, code: str, headers: Mapping[str, str] | None = None) -> Json:
    return Json(Failure(Fault(well_formed(excerpt(message, _LONGEST)), code)), status, headers)


def _discreet(error: ErgoError, status: int) -> str:
    if isinstance(error, StoreError) and status == 500:
        return "The database failed."
    place = f"{os.path.basename(error.path)}: " if error.path else ""
    return place + _FOLDERS.sub("", excerpt(f"{error.cause} {error.fix}".rstrip(), _LONGEST))


def _is_routed(request: Request, method: str) -> bool:
    asked = {"type": "http", "method": method, "path": request.scope["path"], "headers": []}
    return any(route.matches(dict(asked))[0] is Match.FULL for route in request.app.routes)


def _invalid(error: RequestValidationError) -> InputError:
    if isinstance(error.body, bytes):
        fix = "Send JSON, with `Content-Type: application/json`."
        return WrongType("The body's content type is not JSON.", fix, code="bad-content-type")
    faults = error.errors()
    told = [_sentence(fault) for fault in faults[:_SHOWN_FAULTS]]
    if more := len(faults) - len(told):
        told.append(f"There are {more:,} more faults.")
    return InputError(" ".join(told), code="bad-field")


def _sentence(fault: Mapping[str, Any]) -> str:
    """Never with the value, which may be large or secret."""
    source, *place = fault["loc"]
    kind = {"body": "field", "header": "header"}.get(source, "parameter")
    subject = f"The {kind} `{field_name(place)}`" if place else "The body"
    if fault["type"] == "missing":
        return f"{subject} is missing."
    if fault["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return f"{subject} should be a JSON object."
    if fault["type"] != "extra_forbidden":
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        return f"{subject} is not valid: {excerpt(cause[:1].lower() + cause[1:], 300)}."
    if (name := str(place[-1])).lower().replace("_", "") in _OPERATORS_FIELDS:
        return f"{subject} is not for a request: only the server's operator sets that."
    return f"{subject} is unknown." + (" Names are in camelCase." if "_" in name else "")

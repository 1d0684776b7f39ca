"""Every error, in one shape. It is the one that OpenAI's clients read."""

from ergo_runtime.errors import ErgoError, InputError, SessionBusy

from ..errors import Refusal, Unavailable
from ..records import Shown
from .replies import Json


class Fault(Shown):
    message: str
    """The cause, and the next step."""
    code: str
    """A stable name for the kind of error."""


class Failure(Shown):
    error: Fault


def failure(error: ErgoError) -> Json:
    status, code, wait = 500, "internal", 0
    if isinstance(error, Refusal):
        status, code, wait = error.status, "bad-request", error.retry_after
    elif isinstance(error, InputError):
        status, code = 400, "bad-request"
    elif isinstance(error, SessionBusy):
        status, code = 409, "busy"
    elif isinstance(error, Unavailable):
        status, wait = 503, 2
    headers = {"Retry-After": str(wait)} if wait else {}
    return Json(Failure(Fault(str(error), error.code or code)), status, headers)

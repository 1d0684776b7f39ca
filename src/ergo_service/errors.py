"""The errors that have an HTTP status of their own. Any other `InputError` is a 400."""

from ergo_runtime.errors import InputError, StoreError


class Refusal(InputError):
    status = 400

    def __init__(self, cause: str, fix: str = "", *, code: str = "", retry_after: int = 0) -> None:
        super().__init__(cause, fix, code=code)
        self.retry_after = retry_after


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also for what belongs to another caller."""

    status = 404

    def __init__(
        self, kind: str, key: str, fix: str = "Check the id.", *, code: str = "not-found"
    ) -> None:
        super().__init__(f"There is no {kind} '{key}'.", fix, code=code)


class TooSlow(Refusal):
    status = 408


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class WrongType(Refusal):
    status = 415


class TooMany(Refusal):
    status = 429


class ModelFailed(Refusal):
    status = 502


class HeadTooLarge(Refusal):
    status = 431


class Unavailable(StoreError):
    """The database or the queue can't be used just now. Any caller may read why."""

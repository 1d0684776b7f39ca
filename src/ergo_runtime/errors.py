"""Every error that Ergo raises on purpose."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .events import Result


class ErgoError(Exception):
    """Names the file (if there is one), the cause and the next step."""

    def __init__(
        self,
        cause: str,
        fix: str = "",
        *,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
        code: str = "",
    ) -> None:
        self.cause, self.fix, self.line = cause, fix, line
        self.code = code
        """A stable name for the kind of fault, where a file has one."""
        self.path = None if path is None else str(path)
        place = f"{path}:{line}: " if line else f"{path}: " if path else ""
        super().__init__(f"{place}{cause} {fix}".rstrip())


class InputError(ErgoError):
    """A file, name or option that the caller gave can't be used."""


class ToolError(ErgoError):
    """A tool call failed. The model reads the message as the call's result."""


class Declined(ToolError):
    """The user would not answer a tool's question."""


class Unanswered(Declined):
    """Nobody was attached, and the question could not wait."""


class StoreError(ErgoError):
    """The session log can't be read or written."""


class SessionBusy(StoreError):
    """Another run is writing to the session."""


class ProviderError(ErgoError):
    """A model request failed."""

    def __init__(
        self,
        cause: str,
        fix: str = "",
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        throttled: bool = False,
        unavailable: bool = False,
        code: str = "",
    ) -> None:
        super().__init__(cause, fix, code=code)
        self.throttled = throttled
        """The server says that we are asking too much."""
        self.unavailable = unavailable or retryable
        """Another model could serve: this one is down, throttled or out of credit."""
        self.retryable = retryable
        self.retry_after = retry_after
        """Seconds that the server asked us to wait."""


class Throttled(ProviderError):
    """The server wants a longer wait than the run will sit out. Resume it after `retry_at`."""

    def __init__(self, cause: str, retry_at: datetime) -> None:
        super().__init__(cause, throttled=True)
        self.retry_at = retry_at


class RunFailed(ErgoError):
    """A run did not complete, where a caller asked for its answer."""


class RunPaused(RunFailed):
    """The run waits for a human. `result` has its session and its approvals."""

    def __init__(self, result: "Result") -> None:
        waiting = ", ".join(approval.tool for approval in result.approvals)
        fix = f"Give an approver, or resume session {result.session_id} with a decision."
        super().__init__(f"The run waits for a human, for: {waiting}.", fix, code="paused")
        self.result = result


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, with a space after it; or nothing."""
    name = nearest(word, frozenset(known))
    return f"Did you mean '{name}'? " if name else ""


@lru_cache(maxsize=4096)  # a collection's files repeat the same few unknown names
def nearest(word: str, known: frozenset[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), known, n=1, cutoff=0.7)), None)

"""A run's limits and switches."""

import math

from msgspec import field
from msgspec.structs import force_setattr

from .errors import InputError
from .messages import FrozenRecord

_COUNTS = (
    *("max_agent_turns", "max_depth", "max_children", "max_requests"),
    *("retries", "repairs", "context_window"),
)


class Options(FrozenRecord, frozen=True, kw_only=True):
    """A runtime's limits and switches, which hold for each of its runs."""

    max_agent_turns: int = field(default=200, name="maxTurns")
    """Model replies for each agent, counted from the user's latest message."""
    max_depth: int = 4
    """Delegations between the entry agent and any other."""
    max_children: int = 64
    """Delegations in one run, over the whole tree."""
    max_requests: int = 8
    """Model requests in flight at once, over the whole tree."""
    parallel_tools: bool = True
    retries: int = 4
    """Further tries of a failed model request."""
    max_retry_wait: float = 60
    """Seconds. If the server asks for more, the run stops and says when to come back."""
    repairs: int = 2
    """Further tries of an answer that doesn't have its shape."""
    idle_timeout: float = 300
    """Seconds without model data before a request counts as failed."""
    compaction: bool = True
    """Whether a conversation is summarised when it nears the model's context window."""
    context_window: int | None = None
    """Tokens, in place of what is known of each model."""
    pass_env: tuple[str, ...] = ()
    """Variables that child processes get beyond the allowlist."""

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if isinstance(count := getattr(self, name), float):
                if not count.is_integer():
                    raise InputError(f"{name} is {count}.", "Give a whole number.")
                force_setattr(self, name, int(count))  # a log with 1e5 for an int wouldn't open
        for name in ("max_agent_turns", "max_requests", "idle_timeout"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(
                    f"{name} is {getattr(self, name)}.", "Give a finite number above 0."
                )
        if self.context_window is not None and self.context_window < 1000:
            raise InputError(f"context_window is {self.context_window}.", "Give 1,000 or more.")
        for name in ("max_depth", "max_children", "retries", "repairs", "max_retry_wait"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} is {getattr(self, name)}.", "Give 0 or more.")

"""The states of a run, and the only moves between them."""

from datetime import datetime
from typing import Literal

from .messages import FrozenRecord

Status = Literal["running", "paused", "completed", "failed", "refused", "stopped", "cancelled"]

Limit = Literal["turns", "tokens", "cost", "seconds"]

TRANSITIONS: dict[Status, tuple[Status, ...]] = {
    # A run that crashed is still "running" when it is resumed.
    "running": ("running", "paused", "completed", "failed", "refused", "stopped", "cancelled"),
    "paused": ("running", "cancelled"),  # waits for a human
    "stopped": ("running",),  # reached a limit
    "completed": (),
    "failed": (),
    "refused": (),  # by the model or its provider's filter
    "cancelled": (),
}

EXIT_CODES: dict[Status, int] = {
    "completed": 0,
    "failed": 1,
    "refused": 1,
    "paused": 3,
    "stopped": 4,
    "cancelled": 130,
}


class Outcome(FrozenRecord, frozen=True):
    """Where an agent, or the whole run, got to."""

    status: Status
    text: str = ""
    """The answer or, short of one, the last thing that the agent said."""
    error: str | None = None
    retry_at: datetime | None = None
    """When a throttled run can go on."""
    code: str | None = None
    """A stable name for the kind of error, if it has one."""
    limit: Limit | None = None
    """What ran out, of the budget or of what one agent or reply may have."""

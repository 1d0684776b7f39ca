"""The one kind of question that holds a worker: one that can't wait out a pause.

An older MCP server asks in the middle of its call, which may already have had an effect.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from ergo_runtime.events import Approval, Decision

from ..storage import approvals
from ..storage.store import SqlStore

LINGER_SECONDS = 600
_POLL_SECONDS = 0.25


async def linger(
    store: SqlStore, is_draining: Callable[[], bool], asked: Approval
) -> Decision | None:
    """An approver. It leaves every other request open at once, so that its run pauses."""
    hold = store.holds.of(asked.session_id)
    requests = hold.journal.session.open_requests() if hold and hold.journal else ()
    if not any(one.live and asked.id.endswith(f"-{one.seq}") for *_, one in requests):
        return None
    look = partial(approvals.decisions, session_id=asked.session_id)
    deadline = time.monotonic() + LINGER_SECONDS
    while time.monotonic() < deadline and not is_draining():
        await asyncio.sleep(_POLL_SECONDS)
        if decision := (await store.database.read(look)).get(asked.id):
            return decision
    return None

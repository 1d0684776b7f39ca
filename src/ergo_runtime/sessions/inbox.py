"""Messages that are sent while a run is under way: steering, and follow-ups."""

import os
import re

from ..errors import InputError
from ..messages import Text, UserMessage, text_of
from ..text import well_formed
from .entries import MessageAdded
from .journal import Journal
from .store import Posted, Store

MAX_WAITING = 1000


async def send(store: Store, session_id: str, text: str, *, follow_up: bool, id: str = "") -> str:
    """Gives the message's id."""
    if not text.strip():
        raise InputError("The message is empty.", "Say what the agent should do.")
    if not re.fullmatch("[A-Za-z0-9]{0,64}", id):  # it becomes part of a file's name
        raise InputError("That is no id for a message.", "Give up to 64 letters and digits.")
    if len(await store.inbox(session_id)) >= MAX_WAITING:
        cause = f"{MAX_WAITING:,} messages are already waiting for session {session_id}."
        raise InputError(cause, "Let its run take them first.")
    posted = Posted(id or os.urandom(8).hex(), UserMessage([Text(well_formed(text))]), follow_up)
    await store.post(session_id, posted)
    return posted.id


async def deliver(journal: Journal, *, answered: bool) -> bool:
    """Give the entry agent all the steering or else, once it has answered, one follow-up."""
    session, store = journal.session, journal.store
    if not (waiting := await store.inbox(session.id)):
        return False
    fresh = list({p.id: p for p in waiting if p.id not in session.delivered}.values())
    due = [posted for posted in fresh if not posted.follow_up] or fresh[:answered]
    for posted in due:
        await journal.record(session.main, MessageAdded(posted.message, posted.id))
    if taken := [posted for posted in waiting if posted.id in session.delivered]:
        await journal.sync()
        for posted in taken:  # also those that a crash left behind
            await store.discard(session.id, posted.id)
    return bool(due)


async def unread(journal: Journal) -> tuple[str, ...]:
    session = journal.session
    waiting = await journal.store.inbox(session.id)
    return tuple(text_of(p.message) for p in waiting if p.id not in session.delivered)

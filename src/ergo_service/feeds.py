"""A session's events, for any number of readers."""

import asyncio
from collections.abc import AsyncIterator

from ergo_runtime.events import Event
from ergo_runtime.sessions.entries import StatusChanged
from ergo_runtime.sessions.session import Session
from ergo_runtime.sessions.store import Log

from .storage import logs
from .storage.database import Database


class Feeds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def publish(self, session_id: str, event: Event) -> None:
        """Each event of a run that this process advances, in order."""

    async def follow(self, session_id: str, after: int) -> AsyncIterator[Event]:
        """The durable events with a `seq` above `after`, and transient ones. It never ends."""
        header = await self._database.read(lambda db: logs.header_of(db, session_id))
        session = Session(Log(header))
        while True:
            for entry in await self._database.read(
                lambda db: logs.tail(db, session_id, session.seq)
            ):
                event = session.apply(entry)
                if isinstance(entry, StatusChanged) and entry.outcome.status != "running":
                    event = session.result(entry.outcome)
                if event and entry.seq > after:
                    yield event
            await asyncio.sleep(0.05)

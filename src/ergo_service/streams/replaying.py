"""Reading a log from its start, a page at a time and off the event loop."""

from sqlalchemy import Connection

from ergo_runtime.errors import StoreError
from ergo_runtime.sessions.entries import Header

from ..storage import logs
from .folding import Fold
from .frames import Frame

PAGE_BYTES = 128 * 1024
"""What a reader that has stalled holds on to, beside one frame of any size."""
PAGE_ENTRIES = 250


class Replay:
    def __init__(self, header: Header) -> None:
        self._session_id, self.fold = header.id, Fold(header)
        self._rows = PAGE_ENTRIES

    def page(self, db: Connection, after: int, until: int) -> list[Frame]:
        """The next frames above `after`. There may be none, though `fold.seq` moves on."""
        fold, found, size = self.fold, list[Frame](), 0
        began = fold.seq
        if not (page := logs.tail(db, self._session_id, began, min(self._rows, until - began))):
            logs.header_of(db, self._session_id)
            cause = f"The log of session {self._session_id} ends before entry {until}."
            raise StoreError(cause, "Restore the database, or start a new session.")
        for entry in page:
            if frame := fold.take(entry, after):
                found.append(frame)
                if (size := size + len(frame.data)) > PAGE_BYTES:
                    break
        self._rows = min(PAGE_ENTRIES, 2 * (fold.seq - began))
        return found

"""Reading a log a page at a time, for a reader that is behind."""

from sqlalchemy import Connection

from ergo_runtime.sessions.entries import EntryBase, Header

from ..storage import logs
from ..storage.database import Database
from .folding import Fold
from .frames import Frame
from .outline import Outline

PAGE_BYTES = 128 * 1024
"""What a reader that has stalled holds on to, beside one frame of any size."""
PAGE_ENTRIES = 250


class Replay:
    def __init__(self, header: Header, outline: Outline) -> None:
        self._session_id, self.fold = header.id, Fold(header, outline)
        self._rows = PAGE_ENTRIES

    async def page(self, database: Database, after: int, until: int) -> list[Frame]:
        """The next frames above `after`. There may be none, though `fold.seq` moves on."""
        fold, found, size = self.fold, list[Frame](), 0
        fold.skip_towards(after)
        began, count = fold.seq, min(self._rows, until - fold.seq)
        # Not folded in the read: one that is repeated or given up would take its frames with it.
        for entry in await database.read(lambda db: self._entries(db, began, count)):
            if frame := fold.take(entry, after):
                found.append(frame)
                if (size := size + len(frame.data)) > PAGE_BYTES:
                    break
        self._rows = min(PAGE_ENTRIES, 2 * (fold.seq - began))
        fold.rests = dict([*fold.rests.items()][-1:])  # the runs before it are settled
        return found

    def _entries(self, db: Connection, after: int, count: int) -> list[EntryBase]:
        if not (found := logs.tail(db, self._session_id, after, count, PAGE_BYTES)):
            raise logs.ended_early(db, self._session_id, after)
        return found

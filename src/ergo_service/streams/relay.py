"""Transient events of the runs that this process advances, for readers in other processes.

An instance with a reader asks by adding a row with no body. Until one has, nothing is written.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, exists, insert, select

from ergo_runtime.errors import StoreError
from ergo_runtime.events import Event, Notice, Result

from ..storage.database import Database
from ..storage.holds import Holds
from ..storage.tables import relay, sessions
from .drafts import PIECES, TRANSIENT, Drafts, Placed, coalesced
from .polling import by_keys

GATHER_SECONDS = 0.1
KEEP_SECONDS = 5
"""For a row that no late reader needs, so that those who are there can still read it."""

_LEASE = relay.c.session_id, relay.c.token
_ASKED = select(*_LEASE).where(relay.c.session_id.in_(bindparam("keys", expanding=True))).distinct()
_IS_UNDER_WAY = exists().where(
    sessions.c.id == relay.c.session_id,
    sessions.c.token == relay.c.token,
    sessions.c.status == "running",
)
_LEFT_OVER = select(*_LEASE).where(~_IS_UNDER_WAY).distinct()
_DELETE = delete(relay).where(
    relay.c.session_id == bindparam("key"),
    relay.c.token == bindparam("lease"),
    relay.c.created < bindparam("before"),
)

unpack = msgspec.json.Decoder(list[Placed]).decode


@dataclass(slots=True)
class Voice:
    """A run under way here."""

    token: int
    seq: int = 0
    """Of its last durable event."""
    drafts: Drafts = field(default_factory=Drafts)
    notices: deque[Placed] | None = None
    """The last few, until it is asked for. None until it has had a transient event."""
    asked: bool = False


class Relay:
    def __init__(self, database: Database, holds: Holds) -> None:
        self._database, self._holds = database, holds
        self.voices: dict[str, Voice] = {}
        self._outgoing: dict[tuple[str, int], list[Placed]] = {}
        self._urgent = asyncio.Event()

    def note(self, session_id: str, event: Event) -> Voice:
        hold, voice = self._holds.of(session_id), self.voices.get(session_id)
        if voice is None or (hold and hold.lease.token != voice.token):
            voice = self.voices[session_id] = Voice(hold.lease.token if hold else 0)
        if (kind := type(event)) not in TRANSIENT:
            if (seq := event.seq) >= voice.seq:  # type: ignore[union-attr] # else a lost worker's
                voice.seq = seq
                voice.drafts.settle(event)
                if kind is Result:
                    del self.voices[session_id]
            return voice
        placed = voice.seq, event
        if voice.notices is None:
            voice.notices = deque(maxlen=20)
        is_whole = kind not in PIECES or voice.drafts.add(placed).relayed
        if voice.asked and is_whole:
            self._outgoing.setdefault((session_id, voice.token), []).append(placed)
            if kind is Notice:  # the run may be about to end
                self._urgent.set()
        elif kind is Notice:
            voice.notices.append(placed)
        return voice

    async def ask(self, leases: list[tuple[str, int]]) -> None:
        await self._add([_row(key, token, None) for key, token in leases])

    async def serve(self) -> None:
        """Until it is cancelled."""
        swept = 0.0
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._urgent.wait(), GATHER_SECONDS)
            self._urgent.clear()
            with suppress(StoreError):
                await self._flush()
                await self._find_askers()
                if time.monotonic() - swept > KEEP_SECONDS:
                    swept = time.monotonic()
                    await self._sweep()

    async def _find_askers(self) -> None:
        keys = [key for key, v in self.voices.items() if v.notices is not None and not v.asked]
        if not keys:
            return
        for row in await self._database.read(lambda db: list(by_keys(db, _ASKED, keys))):
            if (voice := self.voices.get(row.session_id)) and voice.token == row.token:
                voice.asked = True
                if so_far := [*(voice.notices or ()), *voice.drafts.since({})]:
                    self._outgoing[row.session_id, row.token] = so_far
                    self._urgent.set()

    async def _flush(self) -> None:
        outgoing, self._outgoing = self._outgoing, {}
        rows = [_row(*key, msgspec.json.encode(coalesced(all_))) for key, all_ in outgoing.items()]
        try:
            await self._add(rows)
        except StoreError:
            self._outgoing.clear()
            for voice in self.voices.values():
                for draft in voice.drafts.open.values() if voice.asked else ():
                    draft.relayed = False
            raise

    async def _add(self, rows: list[dict[str, Any]]) -> None:
        if rows:
            await self._database.write(lambda db: db.execute(insert(relay), rows).close())

    async def _sweep(self) -> None:
        """Any process clears up after any other, so a crash leaves nothing for long."""
        before = time.time() - KEEP_SECONDS
        self.voices = {key: voice for key, voice in self.voices.items() if self._holds.of(key)}
        left_over = await self._database.read(lambda db: db.execute(_LEFT_OVER).all())
        spent = [(key, token, before) for key, token in left_over]
        for key, voice in self.voices.items():
            if voice.asked:
                needed = [draft.began for draft in voice.drafts.open.values()]
                spent.append((key, voice.token, min([before, *needed])))
        if spent:
            await self._database.write(partial(_delete, spent=sorted(spent)))


def _row(session_id: str, token: int, body: bytes | None) -> dict[str, Any]:
    return {"session_id": session_id, "token": token, "body": body, "created": time.time()}


def _delete(db: Connection, spent: list[tuple[str, int, float]]) -> None:
    db.execute(_DELETE, [dict(zip(("key", "lease", "before"), one, strict=True)) for one in spent])

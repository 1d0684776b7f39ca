"""The digests of the live tokens, in memory, so that checking a request costs no query."""

import asyncio
import logging
import math
import time
from typing import Any

from sqlalchemy import Connection, func, select

from ergo_runtime.errors import StoreError

from .callers import OPERATOR, Caller
from .storage.database import Database
from .storage.tables import tokens as table
from .tokens import digest_of, live

_VERSION = select(func.count(), func.count(table.c.revoked), func.sum(table.c.created))


class Keyring:
    def __init__(self, database: Database, own_token: str) -> None:
        self._database = database
        self._kinds = ["named", "browser"] if own_token else ["named", "browser", "first"]
        operator = Caller(OPERATOR, OPERATOR, frozenset(["admin"]))
        self._own = {digest_of(own_token.encode()): (operator, math.inf)} if own_token else {}
        self._known = self._own
        self._version: Any = None
        self._reading, self._read_at = asyncio.Lock(), -math.inf

    def find(self, digest: str) -> Caller | None:
        caller, expires = self._known.get(digest, (None, 0))
        return caller if expires > time.time() else None

    async def refresh(self) -> None:
        """Takes in all that was committed before the call. Those who wait share one query."""
        asked = time.monotonic()
        async with self._reading:
            if self._read_at <= asked:
                began = time.monotonic()
                self._version, self._known = await self._database.read(self._read)
                self._read_at = began

    async def catch_up(self) -> None:
        """If the database can't be read, the tokens last seen hold."""
        try:
            await self.refresh()
        except StoreError:
            pass
        except Exception:
            logging.getLogger(__name__).exception("The tokens could not be read.")

    def _read(self, db: Connection) -> tuple[Any, dict[str, tuple[Caller, float]]]:
        if (version := db.execute(_VERSION).one()) == self._version:
            return version, self._known
        rows = db.execute(select(table).where(table.c.kind.in_(self._kinds), live()))
        stored = {row.digest: (_caller(row), row.expires or math.inf) for row in rows}
        return version, stored | self._own


def _caller(row: Any) -> Caller:
    token = row.name if row.kind == "named" else OPERATOR
    return Caller(row.caller, token, frozenset(row.scopes.split()))

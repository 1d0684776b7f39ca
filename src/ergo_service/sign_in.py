"""One-time codes, and the expiring tokens that a browser gets for them."""

import secrets
import time
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from .callers import OPERATOR
from .errors import Unauthorized
from .records import Shown, moment
from .storage.database import Database
from .storage.tables import tokens as table
from .tokens import Kind, digest_of, live, mint

CODE_SECONDS = 15 * 60
BROWSER_SECONDS = 7 * 86_400


class SignedIn(Shown):
    token: str
    expires_at: datetime


async def issue_code(database: Database) -> str:
    """It signs one browser in as the operator."""
    code, row = _mint("code", CODE_SECONDS)
    spent = table.c.kind.in_(["code", "browser"]), table.c.expires < time.time()

    def add(db: Connection) -> None:
        db.execute(delete(table).where(*spent))
        db.execute(insert(table), row)

    await database.write(add)
    return code


async def redeem(database: Database, code: str) -> SignedIn:
    token, row = _mint("browser", BROWSER_SECONDS)
    good = table.c.digest == digest_of(code.encode()), table.c.kind == "code", live()

    def swap(db: Connection) -> bool:
        if is_first := db.execute(delete(table).where(*good)).rowcount == 1:
            db.execute(insert(table), row)
        return is_first

    # The read keeps strangers away from the one writer.
    is_known = await database.read(lambda db: db.scalar(select(table.c.name).where(*good)))
    if not (is_known and await database.write(swap)):
        cause = "This sign-in link is wrong, has expired, or has been used."
        raise Unauthorized(cause, "`ergo tokens link` makes a new one.", code="bad-code")
    return SignedIn(token, moment(row["expires"]))


async def sign_out(database: Database, digest: str) -> bool:
    """False for any token but a browser's, which other clients may be using."""
    own = delete(table).where(table.c.digest == digest, table.c.kind == "browser")
    return await database.write(lambda db: db.execute(own).rowcount == 1)


def _mint(kind: Kind, seconds: float) -> tuple[str, dict[str, Any]]:
    return mint(kind, f"{kind}:{secrets.token_hex(8)}", OPERATOR, ["admin"], seconds)

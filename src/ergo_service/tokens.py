"""Making, listing and revoking tokens. The database holds only their digests."""

import re
import secrets
import time
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, get_args

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, update
from sqlalchemy.exc import IntegrityError

from ergo_runtime.errors import InputError
from ergo_runtime.text import excerpt

from .callers import OPERATOR, Scope
from .errors import Conflict, NotFound
from .records import Shown, moment
from .storage.database import Database
from .storage.tables import tokens as table
from .work.workspaces import NAME

Kind = Literal["named", "first", "browser", "code"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
MAX_TOKENS = 10_000
MAX_SECONDS = 3650 * 86_400
_LISTED = table.c.kind.in_(["named", "first"])


class TokenInfo(Shown, kw_only=True):
    name: str
    caller: str
    scopes: list[Scope]
    status: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class IssuedToken(TokenInfo, kw_only=True):
    token: str
    """The secret. It can't be shown again."""


def digest_of(secret: bytes) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return sha256(secret).hexdigest()


def live() -> ColumnElement[bool]:
    return table.c.revoked.is_(None) & or_(table.c.expires.is_(None), table.c.expires > time.time())


def mint(
    kind: Kind, name: str, caller: str, scopes: Iterable[str], seconds: float | None = None
) -> tuple[str, dict[str, Any]]:
    """A secret, and the row that stands for it."""
    secret, now = f"ergo_{secrets.token_urlsafe(32)}", time.time()
    return secret, {
        "name": name,
        "kind": kind,
        "digest": digest_of(secret.encode()),
        "caller": caller,
        "scopes": " ".join(scopes),
        "created": now,
        "expires": seconds and now + seconds,
        "revoked": None,
    }


async def first_token(database: Database) -> str | None:
    """The operator's token, if this call made it: at first start, or after it was revoked."""
    secret, row = mint("first", OPERATOR, OPERATOR, ["admin"])
    own = table.c.name == OPERATOR

    def add(db: Connection) -> None:
        if (found := db.execute(select(table.c.revoked).where(own)).first()) is None:
            _insert(db, row)
        elif found.revoked:
            db.execute(update(table).where(own, table.c.revoked.is_not(None)).values(row))

    try:
        await database.write(add, patient=True)
    except Conflict:  # another instance was first
        return None
    stored = await database.read(lambda db: db.scalar(select(table.c.digest).where(own)))
    return secret if stored == row["digest"] else None


async def create(
    database: Database, name: str, caller: str | None, scopes: Iterable[str], seconds: float | None
) -> IssuedToken:
    caller, wanted = name if caller is None else caller, set(scopes)
    _check(name, caller, wanted, seconds)
    secret, row = mint("named", name, caller, [s for s in SCOPES if s in wanted], seconds)

    def add(db: Connection) -> None:
        if (db.scalar(select(func.count()).where(_LISTED, live())) or 0) >= MAX_TOKENS:
            cause = f"There are already {MAX_TOKENS:,} active tokens."
            raise Conflict(cause, "Revoke some.", code="too-many-tokens")
        _insert(db, row)

    await database.write(add)
    return IssuedToken(**asdict(_info(row)), token=secret)


async def listing(database: Database, after: str = "", limit: int | None = None) -> list[TokenInfo]:
    query = select(table).where(_LISTED, table.c.name > after).order_by(table.c.name).limit(limit)
    return [_info(row._mapping) for row in await database.read(lambda db: db.execute(query).all())]


async def revoke(database: Database, name: str) -> TokenInfo:
    """Revoking `operator` also signs every browser out."""

    def change(db: Connection) -> TokenInfo:
        now, named = time.time(), (table.c.name == name) & _LISTED
        db.execute(update(table).where(named, table.c.revoked.is_(None)).values(revoked=now))
        if name == OPERATOR:
            db.execute(delete(table).where(~_LISTED))
        if row := db.execute(select(table).where(named)).first():
            return _info(row._mapping)
        if name == OPERATOR:  # only ERGO_TOKEN was ever used
            return _info(mint("first", name, name, ["admin"])[1] | {"revoked": now})
        raise NotFound("token", name)

    _check_name(name, "token")
    return await database.write(change)


def _check(name: str, caller: str, scopes: set[str], seconds: float | None) -> None:
    _check_name(name, "token")
    _check_name(caller, "caller")
    if name == OPERATOR:
        fix = f"Choose another, and give it the caller `{OPERATOR}`."
        raise InputError(
            f"The name '{OPERATOR}' is the server's own token's.", fix, code="bad-name"
        )
    if not scopes or not scopes <= set(SCOPES):
        raise InputError(f"A token needs one or more of the scopes {', '.join(SCOPES)}.")
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise InputError("A token's life must be above 0, and at most 3,650 days.")


def _check_name(name: str, kind: str) -> None:
    if not re.fullmatch(NAME, name):
        fix = "Use up to 64 lower-case letters, digits, - and _, and start with a letter or digit."
        raise InputError(f"'{excerpt(name, 80)}' is not a {kind}'s name.", fix, code="bad-name")


def _insert(db: Connection, row: dict[str, Any]) -> None:
    try:
        db.execute(insert(table), row)
    except IntegrityError:
        cause = f"The name '{row['name']}' is taken, and stays so: approvals record it."
        fix = "Choose another. Tokens with the same caller share their sessions."
        raise Conflict(cause, fix, code="name-taken") from None


def _info(row: Any) -> TokenInfo:
    expires, revoked = row["expires"], row["revoked"]
    is_over = expires and expires <= time.time()
    return TokenInfo(
        name=row["name"],
        caller=row["caller"],
        scopes=row["scopes"].split(),
        status="revoked" if revoked else "expired" if is_over else "active",
        created_at=moment(row["created"]),
        expires_at=expires and moment(expires),
        revoked_at=revoked and moment(revoked),
    )

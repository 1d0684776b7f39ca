"""Bringing a database's schema up to this release's, however many processes start at once."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from sqlite3 import SQLITE_BUSY

from sqlalchemy import URL, Connection, inspect, text
from sqlalchemy.exc import DBAPIError

from ergo_runtime.errors import InputError

from .database import Database
from .engines import reading_engine, writing_engine
from .faults import cause_of
from .tables import metadata

REVISIONS = ("0001",)
"""Those in `migrations/versions`, so that a database that is current needs no Alembic."""
VERSION_TABLE = "ergo_version"

_WAIT_SECONDS = 600
# Each is held until the connection ends. On SQLite, the transaction itself is the lock.
_LOCKS = {
    "sqlite": "SELECT 1",
    "mysql": "SELECT get_lock(left(concat('ergo-', database()), 64), 0)",
    "postgresql": "SELECT pg_try_advisory_lock(hashtext('ergo'))",
}


async def migrate(database: Database) -> None:
    url = database.url
    try:
        await asyncio.to_thread(_migrate, url)
    except (DBAPIError, OSError, TypeError) as error:  # the last is an option that a driver lacks
        cause = error.strerror if isinstance(error, OSError) else None
        fix = "Check the URL, that the database exists and is running, and the user's rights."
        if database.kind == "sqlite":
            fix = "Name one of Ergo's databases, or a new file in a folder that can be written."
        raise _refused(url, f"can't be used: {cause or cause_of(error)}.", fix) from None


def _migrate(url: URL) -> None:
    if url.get_backend_name() == "sqlite":
        with suppress(FileExistsError):  # its -wal and -shm files get the same mode
            Path(url.database or "").touch(0o600, exist_ok=False)
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            if _looks_current(url) or _upgrade(url):
                return
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorcode", 0) & 255 != SQLITE_BUSY:
                raise
        time.sleep(0.2)
    fix = "Let it finish, or end it if it is stuck."
    raise _refused(url, f"has been locked by another process for {_WAIT_SECONDS} s.", fix)


def _looks_current(url: URL) -> bool:
    """Only by reading: a writer would already change a SQLite file that isn't ours."""
    engine = reading_engine(url)
    try:
        with engine.connect() as db:
            return _is_current(db)
    finally:
        engine.dispose()


def _upgrade(url: URL) -> bool:
    """False while another process is at it."""
    from .migrations.running import upgrade

    with writing_engine(url, migrating=True).begin() as db:
        if not db.scalar(text(_LOCKS[db.dialect.name])):
            return False
        if not _is_current(db):
            upgrade(db)
    return True


def _is_current(db: Connection) -> bool:
    """The version table is made first, so tables that are there without it are not ours."""
    names, url = set(inspect(db).get_table_names()), db.engine.url
    if VERSION_TABLE not in names:
        if clashing := ", ".join(sorted(names & metadata.tables.keys())):
            cause = f"has another program's tables: {clashing}."
            raise _refused(url, cause, "Give Ergo a database of its own.")
        return False
    revision = db.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision not in (None, *REVISIONS):
        cause = f"has schema {revision}, and this release knows only up to {REVISIONS[-1]}."
        raise _refused(url, cause, "Upgrade Ergo, or restore a backup from before the upgrade.")
    return bool(revision == REVISIONS[-1])


def _refused(url: URL, cause: str, fix: str) -> InputError:
    place = f" at {url.host}" if url.host else ""
    return InputError(f"The database {url.database}{place} {cause}", fix, code="database")

"""All that differs between SQLite, MySQL and PostgreSQL."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Double, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ergo_runtime.errors import InputError

READERS = 4
IDLE_SECONDS = 3
"""A server ends a transaction that is silent this long: a frozen worker must not keep its locks."""

_DRIVERS = {
    "sqlite": "sqlite",
    "mysql": "mysql+pymysql",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
}
_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "mysql": "unix_timestamp(now(3))",
    "postgresql": "extract(epoch from clock_timestamp())",
}
_CONNECTING: dict[str, dict[str, Any]] = {
    "sqlite": {"timeout": 5},
    "mysql": {"connect_timeout": 3, "read_timeout": 30, "write_timeout": 30},
    "postgresql": {"connect_timeout": 3, "tcp_user_timeout": 15_000, "keepalives_idle": 10},
}
_READING = {"sqlite": [], "mysql": ["SET time_zone = '+00:00'"], "postgresql": []}
_WRITING = {
    "sqlite": [
        "PRAGMA journal_mode = WAL",
        "PRAGMA synchronous = FULL",
        "PRAGMA secure_delete = ON",
    ],
    "mysql": [
        f"SET time_zone = '+00:00', innodb_lock_wait_timeout = {IDLE_SECONDS + 1}",
        f"SET wait_timeout = {IDLE_SECONDS}, net_read_timeout = {IDLE_SECONDS},"
        f" net_write_timeout = {IDLE_SECONDS}",
    ],
    "postgresql": [
        "SET application_name = 'ergo-writer'",
        f"SET lock_timeout = '{IDLE_SECONDS + 1}s'",
        f"SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'",
        # No timeout covers a client that stops within a statement. So whoever has waited for its
        # locks in vain, and comes back with a new connection, ends that transaction.
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE application_name = 'ergo-writer' AND datname = current_database()"
        " AND usename = current_user AND xact_start IS NOT NULL AND wait_event_type = 'Client'"
        f" AND state_change < clock_timestamp() - interval '{IDLE_SECONDS}s'",
    ],
}


class Clock(FunctionElement[float]):
    """The database's own time, since workers' clocks may disagree."""

    type = Double(asdecimal=False)
    inherit_cache = True


@compiles(Clock)
def _clock(_: Clock, compiler: Any, **__: Any) -> str:
    return _CLOCKS[compiler.dialect.name]


def database_url(given: str | Path) -> URL:
    if isinstance(given, Path):
        return URL.create("sqlite", database=str(given))
    fix = "Write sqlite:///FILE, mysql://USER:PASSWORD@HOST/NAME or postgresql://USER@HOST/NAME."
    try:
        url = make_url(given)
        url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        raise InputError("The database's URL can't be used.", fix) from None
    if url.database in (None, "", ":memory:"):
        raise InputError("The database's URL names no database.", fix)
    if "@" in (url.host or ""):  # else an error would show a part of the password as the host
        raise InputError("The database's URL has more than one @.", "Write @ in a password as %40.")
    return url


def reading_engine(url: URL) -> Engine:
    first = _READING[url.get_backend_name()]
    return _engine(url, first, isolation_level="AUTOCOMMIT", pool_size=READERS, pool_recycle=600)


def writing_engine(url: URL, *, migrating: bool = False) -> Engine:
    """A migration may take its time."""
    kind = url.get_backend_name()
    level = "AUTOCOMMIT" if kind == "sqlite" else "READ COMMITTED"
    untimed = migrating and kind != "sqlite"
    statements = [] if untimed else _WRITING[kind]
    waits = {"read_timeout": None} if untimed and kind == "mysql" else {}
    # A rollback on closing would only log a traceback, when the server has gone.
    unpooled = {"poolclass": NullPool, "pool_reset_on_return": None}
    engine = _engine(url, statements, waits, isolation_level=level, **unpooled)
    if kind == "sqlite":  # it has no row locks, so a writer takes the whole file at once
        event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _engine(
    url: URL, statements: list[str], waits: dict[str, None] | None = None, **options: Any
) -> Engine:
    kind = url.get_backend_name()
    arguments = {name: value for name, value in _CONNECTING[kind].items() if name not in url.query}
    arguments |= waits or {}
    engine = create_engine(url, connect_args=arguments, hide_parameters=True, **options)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        for statement in statements:
            connection.cursor().execute(statement)
        connection.commit()

    if kind == "mysql":
        from .mysql import Connection

        event.listen(engine, "do_connect", lambda _, __, ___, given: Connection(**given))
    return engine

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
    "sqlite": {"timeout": 10},
    "mysql": {"connect_timeout": 3, "read_timeout": 60, "write_timeout": 60},
    "postgresql": {"connect_timeout": 3, "tcp_user_timeout": 30_000, "keepalives_idle": 10},
}
_WRITING = {
    "sqlite": ["PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL"],
    "mysql": [
        f"SET time_zone = '+00:00', innodb_lock_wait_timeout = 10, wait_timeout = {IDLE_SECONDS}"
    ],
    "postgresql": [
        "SET lock_timeout = '10s'",
        f"SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'",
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
    return url


def reading_engine(url: URL) -> Engine:
    return _engine(url, isolation_level="AUTOCOMMIT", pool_size=READERS, pool_recycle=600)


def writing_engine(url: URL) -> Engine:
    kind = url.get_backend_name()
    level = "AUTOCOMMIT" if kind == "sqlite" else "READ COMMITTED"
    engine = _engine(url, isolation_level=level, poolclass=NullPool)

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        for statement in _WRITING[kind]:
            connection.cursor().execute(statement)
        connection.commit()

    if kind == "sqlite":  # it has no row locks, so a writer takes the whole file at once
        event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _engine(url: URL, **options: Any) -> Engine:
    arguments = _CONNECTING[url.get_backend_name()]
    return create_engine(url, connect_args=arguments, hide_parameters=True, **options)

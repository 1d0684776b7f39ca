"""Running the revisions, and steps for them that a second try passes over."""

from pathlib import Path
from threading import Lock
from typing import Any

from alembic import command, op
from alembic.config import Config
from sqlalchemy import Connection, inspect

from ..migrating import VERSION_TABLE

_ONE_AT_A_TIME = Lock()
"""Alembic's `context` and `op` are global."""


def configuration(db: Connection | None = None) -> Config:
    config = Config(attributes={"connection": db, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(db: Connection) -> None:
    with _ONE_AT_A_TIME:
        command.upgrade(configuration(db), "head")


def add_table(name: str, *columns: Any, **more: Any) -> None:
    more |= {"mysql_charset": "utf8mb4", "mysql_collate": "utf8mb4_bin"}
    if not inspect(op.get_bind()).has_table(name):
        op.create_table(name, *columns, **more)


def add_index(name: str, table: str, *columns: str, unique: bool = False) -> None:
    if not inspect(op.get_bind()).has_index(table, name):
        op.create_index(name, table, columns, unique=unique)

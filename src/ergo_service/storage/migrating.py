"""Bringing a database's schema up to this release's."""

from .database import Database
from .tables import metadata


async def migrate(database: Database) -> None:
    await database.write(metadata.create_all)

"""Reaching a database behind the service's back."""

import asyncio
from contextlib import contextmanager

from sqlalchemy import MetaData

from ergo_runtime.sessions.entries import FORMAT_VERSION, Header, Noted, now
from ergo_service import open_store
from ergo_service.storage.engines import database_url, reading_engine


@contextmanager
def connected(url):
    engine = reading_engine(database_url(url))
    try:
        with engine.connect() as db:
            yield db
    finally:
        engine.dispose()


def everything(url):
    with connected(url) as db:
        (found := MetaData()).reflect(db)
        return {name: db.execute(table.select()).all() for name, table in found.tables.items()}


def with_store(url, work=lambda _: asyncio.sleep(0)):
    async def run():
        async with open_store(url) as store:
            return await work(store)

    return asyncio.run(run())


def header(key):
    return Header(format="ergo", version=FORMAT_VERSION, id=key, cwd="/")


def note(seq, text=""):
    return Noted("test", {"text": text}, seq=seq, id=f"{seq:08x}", timestamp=now())

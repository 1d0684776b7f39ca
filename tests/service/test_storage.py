"""What holds on every database."""

import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from ergo_runtime import InputError, StoreError
from ergo_runtime.testing.stores import STORE_CHECKS
from ergo_service.storage.migrating import REVISIONS, VERSION_TABLE
from ergo_service.storage.migrations.running import configuration
from ergo_service.storage.tables import metadata

from .storage_kit import connected, everything, header, note, with_store


def test_the_store_keeps_the_cores_contract(new_database):
    async def check_all(store):
        for check in STORE_CHECKS:
            await check(store)

    with_store(new_database(), check_all)


def test_a_write_that_can_never_pass_fails_alone(new_database):
    def wrong(db):
        db.execute(text("UPDATE sessions SET name = 'half done'"))
        db.execute(text("DELETE FROM missing"))

    async def work(store):
        first, last = [await store.create(header(key)) for key in "ab"]
        writes = store.append([note(1)], 0, first), store.append([note(1)], 0, last)
        failing = store.database.write(wrong, patient=True)
        return await asyncio.gather(failing, *writes, return_exceptions=True)

    fault, *others = with_store(url := new_database(), work)
    assert (type(fault), "missing" in str(fault), others) == (StoreError, True, [None, None])
    assert [(row.name, row.seq) for row in everything(url)["sessions"]] == [("", 1)] * 2


def test_the_migrations_make_the_tables_that_the_code_uses(new_database):
    with_store(url := new_database())
    with connected(url) as db:
        context = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        for name, table in metadata.tables.items():  # which Alembic doesn't compare
            keys = inspect(db).get_pk_constraint(name)["constrained_columns"]
            assert keys == table.primary_key.columns.keys()
    scripts = ScriptDirectory.from_config(configuration()).walk_revisions()
    assert tuple(script.revision for script in scripts) == REVISIONS[::-1]


def test_a_migration_that_was_cut_short_is_finished(new_database):
    with_store(url := new_database())
    with connected(url) as db:
        db.execute(text(f"DELETE FROM {VERSION_TABLE}"))
        db.execute(text("DROP TABLE tokens"))
        next(iter(metadata.tables["outbox"].indexes)).drop(db)
    test_the_migrations_make_the_tables_that_the_code_uses(lambda: url)


@pytest.mark.parametrize(
    ("table", "said"),
    [("sessions", "another program's tables: sessions"), (VERSION_TABLE, "has schema 9999")],
)
def test_a_foreign_or_newer_database_is_left_as_it_is(new_database, table, said):
    with connected(url := new_database()) as db:
        db.execute(text(f"CREATE TABLE {table} (version_num VARCHAR(32))"))
        db.execute(text(f"INSERT INTO {table} VALUES ('9999')"))
    with pytest.raises(InputError, match=said):
        with_store(url)
    assert everything(url) == {table: [("9999",)]}

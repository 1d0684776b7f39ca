"""Where one workspace's checkpoints are stored: a private folder with an SQLite database."""

import fcntl
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import msgpack

from ..errors import ToolError
from ..folders import flush_folder, make_private
from .state import State

FORMAT_VERSION = 1
DATABASE = "checkpoints.db"
KEPT = "kept"

# Paths are bytes, relative to the workspace if they are inside it. States are MessagePack.
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER);
CREATE TABLE chunks (digest BLOB UNIQUE, data BLOB);
CREATE TABLE checkpoints (
    id TEXT PRIMARY KEY, session TEXT, time INTEGER,
    root BLOB, private BLOB, paths BLOB, started INTEGER, ended INTEGER
);
CREATE INDEX unfinished ON checkpoints (id) WHERE ended IS NULL AND paths IS NULL;
CREATE TABLE changes (
    checkpoint TEXT, path BLOB, old BLOB, new BLOB, PRIMARY KEY (checkpoint, path)
) WITHOUT ROWID;
CREATE TABLE folders (
    path BLOB PRIMARY KEY, names BLOB, fingerprint INTEGER, count INTEGER, size INTEGER
);
CREATE TABLE listings (path BLOB PRIMARY KEY, entries BLOB);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

decode_state = msgpack.Decoder(State | None).decode

Change = tuple[str, State | None, State | None]
"""A path, its old state and its new one."""


class Missing(ToolError):
    def __init__(self) -> None:
        super().__init__("The checkpoint is not there.", "It has expired or was deleted.")


class Vault:
    """Held by one thread at a time. What it writes is one transaction."""

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self.sql, self.sql_many = folder, database.execute, database.executemany

    def value(self, query: str, *parameters: object) -> Any:
        row = self.sql(query, parameters).fetchone()
        return row[0] if row else None

    def counter(self, name: str) -> int:
        return self.value("SELECT value FROM counters WHERE name = ?", name) or 0

    def set_counter(self, name: str, value: int) -> None:
        self.sql("REPLACE INTO counters VALUES (?, ?)", (name, value))

    def tick(self) -> int:
        """Orders the looks at the workspace, over all threads and processes."""
        self.set_counter("clock", tick := self.counter("clock") + 1)
        return tick

    def keep(self, digest: bytes, data: bytes) -> None:
        self.sql("INSERT OR IGNORE INTO chunks VALUES (?, ?)", (digest, data))

    def has_copy(self, state: State) -> bool:
        query = "SELECT 1 FROM chunks WHERE digest = ?"
        return state.kind != "other" and all(self.value(query, key) for key in state.digests())

    def content(self, state: State) -> Iterator[bytes]:
        for digest in state.digests():
            data = self.value("SELECT data FROM chunks WHERE digest = ?", digest)
            if sha256(data or b"").digest() != digest:
                raise sqlite3.DatabaseError("a file's copy is not as it was written")
            yield data

    def note(self, reference: str, changes: Iterable[Change]) -> None:
        """A path keeps the first old state that is noted for it, and the last new one."""
        self.sql_many(
            "INSERT INTO changes VALUES (?, ?, ?, ?)"
            " ON CONFLICT (checkpoint, path) DO UPDATE SET new = excluded.new",
            (
                (reference, os.fsencode(path), msgpack.encode(old), msgpack.encode(new))
                for path, old, new in changes
            ),
        )

    def changes(self, reference: str) -> list[Change]:
        rows = self.sql("SELECT path, old, new FROM changes WHERE checkpoint = ?", (reference,))
        return [
            (os.fsdecode(path), decode_state(old), decode_state(new)) for path, old, new in rows
        ]


def folder_for(home: Path, root: str) -> Path:
    return home / sha256(os.fsencode(root)).hexdigest()[:16]


def folder_of(home: Path, reference: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{12}", reference):  # a log may come from anywhere
        raise Missing
    return home / reference[:16]


def vaults_in(home: Path) -> list[Path]:
    return sorted(home.glob("[0-9a-f]" * 16))


def sync_folder(folder: str | Path) -> None:
    with suppress(OSError):  # some file systems can't
        flush_folder(folder)


@contextmanager
def open_vault(folder: Path, *, create: bool = False) -> Iterator[Vault]:
    path = folder / DATABASE
    try:
        with locked(folder, create=create):
            if not path.exists():
                if not create:
                    raise Missing
                path.touch(0o600)  # SQLite gives its journal the same mode
            with closing(sqlite3.connect(path, isolation_level=None)) as database:
                _prepare(database, path)
                database.execute("BEGIN")
                yield Vault(folder, database)
                database.execute("COMMIT")
    except (OSError, sqlite3.OperationalError) as error:
        cause = f"Checkpoints can't be used: {getattr(error, 'strerror', error)}."
        place = getattr(error, "filename", None) or folder
        raise ToolError(cause, "Check the disk's space and permissions.", path=place) from None
    except sqlite3.DatabaseError as error:
        fix = "Delete this folder to start afresh; what it held can't be undone."
        raise ToolError(f"The checkpoints are damaged: {error}.", fix, path=folder) from None


@contextmanager
def locked(folder: Path, *, create: bool = False) -> Iterator[None]:
    while True:
        if create:
            make_private(folder)
        with ExitStack() as stack:
            try:
                descriptor = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
            except FileNotFoundError:
                if create:
                    continue
                raise Missing from None
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_nlink:  # else the vault was deleted while we waited
                yield
                return


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        cause = f"These checkpoints have format {version}, from a later release."
        raise ToolError(cause, "Upgrade Ergo.", path=path)
    if not version:
        database.executescript(_SCHEMA)
        for folder in path.parents[:2]:
            sync_folder(folder)
    # The default mode commits by deleting the journal, and doesn't wait for that to reach the disk.
    database.executescript(
        "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000"
    )
    # Otherwise it depends on how SQLite was built whether deleted text stays in the file.
    database.execute("PRAGMA secure_delete = ON")

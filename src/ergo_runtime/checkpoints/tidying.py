"""Deleting what no checkpoint needs any more."""

import os
import time
from contextlib import suppress
from pathlib import Path

from ..errors import ToolError
from .index import decode_listing
from .vault import DATABASE, KEPT, Missing, Vault, decode_state, locked, open_vault, vaults_in

KEEP_DAYS = 30
_DAY = 24 * 60 * 60


def tidy_if_due(vault: Vault, *, may_be_slow: bool) -> bool:
    """Once a day. It reads the whole index, so if there is one, it waits for a command."""
    now = int(time.time())
    if abs(now - vault.counter("tidied")) < _DAY:
        return False
    if not may_be_slow and vault.value("SELECT 1 FROM folders"):
        return False
    vault.sql("DELETE FROM checkpoints WHERE time < ?", (now - KEEP_DAYS * _DAY,))
    _sweep(vault)
    vault.set_counter("tidied", now)
    return True


def drop_abandoned(home: Path) -> None:
    """The vaults of workspaces where nothing has run for as long as checkpoints are kept."""

    def is_abandoned(folder: Path) -> bool:
        return (folder / DATABASE).stat().st_mtime < time.time() - KEEP_DAYS * _DAY

    for folder in vaults_in(home):
        with suppress(OSError, Missing):
            if is_abandoned(folder):
                with locked(folder):
                    if is_abandoned(folder):
                        _delete(folder)


def forget(home: Path, session_id: str) -> None:
    """A vault that can't be opened is reported once the others are done."""
    faults = []
    for folder in vaults_in(home):
        try:
            with suppress(Missing), open_vault(folder) as vault:
                owners = {owner for (owner,) in vault.sql("SELECT session FROM checkpoints")}
                if owners == {session_id}:
                    _delete(folder)
                elif session_id in owners:
                    vault.sql("DELETE FROM checkpoints WHERE session = ?", (session_id,))
                    _sweep(vault)
        except ToolError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def _delete(folder: Path) -> None:
    from shutil import rmtree

    # Renamed first, so that whoever comes next finds a whole vault or none.
    rmtree(grave := folder.with_name(f"{folder.name}.deleted"), ignore_errors=True)
    os.rename(folder, grave)
    (grave / "lock").unlink()
    rmtree(grave, ignore_errors=True)


def _sweep(vault: Vault) -> None:
    from shutil import rmtree

    vault.sql("DELETE FROM changes WHERE checkpoint NOT IN (SELECT id FROM checkpoints)")
    unused = {digest for (digest,) in vault.sql("SELECT digest FROM chunks")}
    for (old,) in vault.sql("SELECT old FROM changes"):
        if state := decode_state(old):
            unused.difference_update(state.digests())
    for (entries,) in vault.sql("SELECT entries FROM listings"):
        for state, _ in decode_listing(entries).values():
            unused.difference_update(state.digests())
    vault.sql_many("DELETE FROM chunks WHERE digest = ?", [(digest,) for digest in unused])
    for kept in (vault.folder / KEPT).glob("*"):
        if not vault.value("SELECT 1 FROM checkpoints WHERE id = ?", kept.name):
            rmtree(kept)

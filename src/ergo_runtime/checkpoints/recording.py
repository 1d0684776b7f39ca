"""The two looks around a call, and the changes that they leave on record."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..permissions.workspace import Workspace
from . import index
from .state import same
from .survey import Survey, named_states
from .vault import Missing, Vault


class Checkpoint(NamedTuple):
    workspace: Workspace
    paths: list[str] | None
    """None for the whole workspace."""
    started: int
    ended: int | None
    """None if the call is still running, or was cut off."""


def load(vault: Vault, reference: str, session_id: str) -> Checkpoint:
    query = (
        "SELECT root, private, paths, started, ended FROM checkpoints WHERE id = ? AND session = ?"
    )
    if not (row := vault.sql(query, (reference, session_id)).fetchone()):
        raise Missing
    root, private, paths, started, ended = row
    workspace = Workspace(os.fsdecode(root), private=_split(private))
    return Checkpoint(workspace, None if paths is None else _split(paths), started, ended)


def eventful(vault: Vault) -> list[tuple[str, str]]:
    """Each checkpoint that has changes or may have, and its session, the latest first."""
    return vault.sql(
        "SELECT id, session FROM checkpoints WHERE ended IS NULL"
        " OR EXISTS (SELECT 1 FROM changes WHERE checkpoint = id) ORDER BY started DESC"
    ).fetchall()


def begin(
    vault: Vault, reference: str, session_id: str, workspace: Workspace, paths: Sequence[str] | None
) -> None:
    survey = Survey(vault, workspace, copying=True)
    if paths is None:
        index.refresh(survey)
    else:
        parents = [parent for path in paths for parent in _missing_parents(path)]
        paths = [workspace.shorten(path) for path in paths]
        states = named_states(survey, paths)
        absent = (*paths, *map(workspace.shorten, parents))
        vault.note(reference, [(path, states.get(path), None) for path in (*states, *absent)])
    row = (
        *(reference, session_id, int(time.time())),
        *(os.fsencode(workspace.root), _join(workspace.private)),
        *(None if paths is None else _join(paths), vault.tick()),
    )
    vault.sql("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", row)


def end(vault: Vault, reference: str, session_id: str, workspace: Workspace) -> bool:
    """Whether anything changed."""
    checkpoint = load(vault, reference, session_id)
    if checkpoint.ended is None:
        look_again(vault, reference, checkpoint._replace(workspace=workspace))
        changes = vault.changes(reference)
        vault.sql_many(
            "DELETE FROM changes WHERE checkpoint = ? AND path = ?",
            [(reference, os.fsencode(path)) for path, old, new in changes if same(old, new)],
        )
        vault.sql("UPDATE checkpoints SET ended = ? WHERE id = ?", (vault.tick(), reference))
    return bool(vault.value("SELECT 1 FROM changes WHERE checkpoint = ?", reference))


def look_again(vault: Vault, reference: str, checkpoint: Checkpoint) -> None:
    survey = Survey(vault, checkpoint.workspace, copying=False)
    if checkpoint.paths is None:
        return index.refresh(survey)
    states = named_states(survey, checkpoint.paths)
    for path, old, _ in vault.changes(reference):
        # A parent that was made for the call: what else has come into it is not the call's.
        stamp = survey.stamp(path) if old is None and path not in states else None
        if stamp and (state := survey.state(path, stamp, None)):
            states[path] = state
    return vault.note(reference, [(path, None, state) for path, state in states.items()])


def _missing_parents(path: str) -> list[str]:
    parent = os.path.dirname(path)
    return [] if os.path.lexists(parent) else [parent, *_missing_parents(parent)]


def _join(paths: Sequence[str]) -> bytes:
    return b"\0".join(map(os.fsencode, paths))


def _split(joined: bytes) -> list[str]:
    return [os.fsdecode(path) for path in joined.split(b"\0") if path]

"""The whole workspace as it was last seen, and bringing that up to date."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import msgpack

from .fingerprints import fingerprint
from .state import Stamp, State, is_folder, same
from .survey import Survey, is_walked, size_of, touched_folders
from .vault import Change, Vault

Listing = dict[bytes, tuple[State, Stamp | None]]
"""By name. Without a stamp, the file must be read again: it has no copy yet, or was too fresh."""

decode_listing = msgpack.Decoder(Listing).decode


@dataclass(slots=True)
class _Look:
    path: str
    own: Stamp | None
    """None if the folder could not be listed."""
    children: dict[str, Stamp]
    last: Listing


def refresh(survey: Survey) -> None:
    """Also tells each checkpoint that is still open of what has changed."""
    vault, started = survey.vault, time.time_ns()
    watchers = vault.sql("SELECT id FROM checkpoints WHERE ended IS NULL AND paths IS NULL")
    references = [reference for (reference,) in watchers]
    looks, dropped = _look(survey)
    survey.check_room(sum(map(_unread_bytes, looks)))
    changes: list[Change] = []
    for path in dropped:
        last = _listing(vault, path)
        changes += [(os.path.join(path, os.fsdecode(name)), last[name][0], None) for name in last]
        for table in ("folders", "listings"):
            vault.sql(f"DELETE FROM {table} WHERE path = ?", (os.fsencode(path),))
    for look in looks:
        found = list(_update(survey, look, started))
        changes += found if references else ()
    for reference in references:
        vault.note(reference, changes)


def _look(survey: Survey) -> tuple[list[_Look], list[str]]:
    """The folders that were touched or are new, and those that are gone. Reads no file."""
    vault = survey.vault
    rows = vault.sql("SELECT path, names, fingerprint, count, size FROM folders").fetchall()
    known = {row[0]: row[3:] for row in rows}
    files = sum(row[3] for row in rows)
    touched = set(touched_folders(survey.workspace, [row[:3] for row in rows], files))
    gone: set[str] = set()
    looks = []
    # Parents come first, so a folder that has given way to a link is never looked into.
    queue = sorted(map(os.fsdecode, touched), reverse=True) if known else [""]
    while queue:
        if (path := queue.pop()) in gone:
            continue
        own = survey.stamp(path)
        children = survey.children(path)
        look = _Look(path, None if children is None else own, children or {}, _listing(vault, path))
        if own and not path:
            look.children["."] = own  # its mode has no parent to hold it
        looks.append(look)
        survey.add(len(look.children), sum(map(size_of, look.children.values())))
        folders = {
            os.path.join(path, name)
            for name, stamp in look.children.items()
            if is_walked(name, stamp) and name != "."
        }
        queue += [folder for folder in folders if os.fsencode(folder) not in known]
        lost = [folder for folder in _folders_in(path, look.last) if folder not in folders]
        for folder in lost:
            lost += _folders_in(folder, _listing(vault, folder))
        gone.update(lost)
    for name in touched.union(map(os.fsencode, gone)):
        known.pop(name, None)
    survey.add(sum(row[0] for row in known.values()), sum(row[1] for row in known.values()))
    return looks, sorted(gone)


def _listing(vault: Vault, path: str) -> Listing:
    entries = vault.value("SELECT entries FROM listings WHERE path = ?", os.fsencode(path))
    return decode_listing(entries) if entries else {}


def _folders_in(path: str, listing: Listing) -> list[str]:
    names = (name for name, (state, _) in listing.items() if is_folder(state) and name != b".")
    return [os.path.join(path, os.fsdecode(name)) for name in names]


def _unread_bytes(look: _Look) -> int:
    return sum(
        size_of(stamp)
        for name, stamp in look.children.items()
        if look.last.get(os.fsencode(name), (None, None))[1] != stamp
    )


def _update(survey: Survey, look: _Look, started: int) -> Iterator[Change]:
    vault, listing = survey.vault, Listing()
    for name, stamp in look.children.items():
        key = os.fsencode(name)
        old, last = look.last.pop(key, (None, None))
        if old and last == stamp:
            listing[key] = old, stamp
            continue
        path = os.path.join(look.path, name)
        wanted = size_of(stamp) > 0 and survey.needs_copy(path)
        new = survey.state(path, stamp, vault.keep if wanted and survey.copying else None)
        if new:
            done = (survey.copying or not wanted) and _is_settled(stamp, started)
            listing[key] = new, stamp if done else None
        if not same(old, new):
            yield path, old, new
    for key, (old, _) in look.last.items():
        yield os.path.join(look.path, os.fsdecode(key)), old, None

    stamps = [look.own, *(stamp for _, stamp in listing.values())]
    times = [(stamp.modified, stamp.changed) for stamp in stamps if stamp]
    mark = None
    if look.own and _is_settled(look.own, started) and len(times) == len(look.children) + 1:
        mark = fingerprint(look.own.inode, times)
    place, size = os.fsencode(look.path), sum(map(size_of, look.children.values()))
    row = place, b"/".join([b".", *listing]), mark, len(listing), size
    vault.sql("REPLACE INTO folders VALUES (?, ?, ?, ?, ?)", row)
    vault.sql("REPLACE INTO listings VALUES (?, ?)", (place, msgpack.encode(listing)))


def _is_settled(stamp: Stamp, started: int) -> bool:
    """A second write within one tick of the file system's clock would leave the same stamp."""
    tick = 20 * 10**6 if stamp.changed % 10**9 else 2 * 10**9
    return stamp.changed < started - tick

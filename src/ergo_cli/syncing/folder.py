"""Bringing a project's folder up to date, and touching only what sync wrote and nobody edited."""

import hashlib
import os
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ergo_agent.files import replace_file
from ergo_agent.sync_record import RECORD, Record, read_record
from ergo_runtime.errors import InputError

from ..packaging.sources import MAX_BYTES, File

_SCRATCH = ".ergo-sync"  # hidden, so that no loader takes it for an agent


class Folder:
    """First `place` every file, then `sweep`, and only `apply` changes anything."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._record = read_record(path)
        self._files = dict(self._record.files)
        self._pending = dict(self._record.pending)
        self._obstacles: dict[str, str | None] = {"": None}
        self._placed: set[str] = set()
        self._blocked: set[str] = set()
        self.writes: dict[str, File] = {}
        self.removals: list[str] = []
        self.unchanged: list[str] = []
        self.kept: list[str] = []
        """Stale, but perhaps only because its source is broken."""
        self.conflicts: list[InputError] = []
        if obstacle := self._obstacle(os.path.dirname(RECORD)):
            raise _not_a_folder(obstacle)

    def place(self, files: Mapping[str, File]) -> bool:
        """The files of one agent, skill or template: all of them, or none."""
        self._placed.update(files)
        states = {name: self._inspect(name, file) for name, file in files.items()}
        if not self._blocked.isdisjoint(map(_unit, files)):
            return False
        for name, state in states.items():
            if state == "same":
                self.unchanged.append(name)
            else:
                self.writes[name] = files[name]
        return True

    def sweep(self, prefixes: tuple[str, ...], may_remove: Callable[[str], bool]) -> None:
        """Finds the stale files in these folders."""
        stale = [n for n in self._files if n.startswith(prefixes) and n not in self._placed]
        states = {name: self._inspect(name, None) for name in stale}
        for name, state in states.items():
            if state == "absent":
                del self._files[name]
            elif _unit(name) not in self._blocked:
                (self.removals if may_remove(name) else self.kept).append(name)

    def apply(self) -> None:
        """The record lists a file before it exists and until it is gone, so a crash loses none."""
        digests = {name: _digest(file.data) for name, file in self.writes.items()}
        for parent in {os.path.dirname(name) for name in (*self._record.pending, *self.writes)}:
            if not self._obstacle(parent):
                (self._path / parent / _SCRATCH).unlink(missing_ok=True)
        if digests:
            self._save(digests | self._files, self._pending | digests)
        for name in self.removals:
            os.unlink(f"{self._path}/{name}")
            del self._files[name]
        for parent in {os.path.dirname(name) for name in self.removals}:
            for folder in (Path(parent), *Path(parent).parents[:-1]):
                with suppress(OSError):  # unless it is empty
                    os.rmdir(self._path / folder)
        for parent in {os.path.dirname(name) for name in self.writes}:
            (self._path / parent).mkdir(parents=True, exist_ok=True)
        for name, file in self.writes.items():
            _replace(f"{self._path}/{name}", file)
        self._save(self._files | digests, self._pending)

    def _save(self, files: dict[str, str], pending: dict[str, str]) -> None:
        record = Record(files=files, pending=pending)
        if record != self._record:
            data = msgspec.json.format(msgspec.json.encode(record, order="deterministic"))
            replace_file(self._path / RECORD, data + b"\n", private=False)
            self._record = Record(files=dict(files), pending=dict(pending))

    def _inspect(self, name: str, wanted: File | None) -> str:
        """`absent`, `same`, `ours` to replace or remove, or `blocked`."""
        if obstacle := self._obstacle(os.path.dirname(name)):
            return self._block(name, _not_a_folder(obstacle))
        path = f"{self._path}/{name}"
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            self._pending.pop(name, None)
            return "absent"
        found = None
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES:
            with open(path, "rb", buffering=0) as file:
                found = _digest(file.readall())
        same = wanted is not None and found == _digest(wanted.data)
        if name not in self._files:
            if same:  # it stays someone else's
                return "same"
            fix = "Move or delete it, or rename the source."
            return self._block(name, InputError("Sync didn't write it.", fix, path=name))
        if not found or not (same or found in (self._files[name], self._pending.get(name))):
            fix = "Move the change to its source, and delete this file."
            return self._block(name, InputError("It was edited after a sync.", fix, path=name))
        self._files[name] = found
        self._pending.pop(name, None)
        executable = bool(status.st_mode & stat.S_IXUSR)
        return "same" if same and wanted and (executable or not wanted.executable) else "ours"

    def _block(self, name: str, conflict: InputError) -> str:
        self._blocked.add(_unit(name))
        self.conflicts.append(conflict)
        return "blocked"

    def _obstacle(self, folder: str) -> str | None:
        """The link or file that stands where this folder, or one above it, should be."""
        if folder not in self._obstacles:
            path = f"{self._path}/{folder}"
            bad = os.path.islink(path) or (os.path.lexists(path) and not os.path.isdir(path))
            above = self._obstacle(os.path.dirname(folder))
            self._obstacles[folder] = above or (folder if bad else None)
        return self._obstacles[folder]


def _not_a_folder(name: str) -> InputError:
    cause = "It is a link or a file, and sync changes only what is in real folders."
    return InputError(cause, "Put a folder in its place.", path=name)


def _unit(name: str) -> str:
    """An agent's or a command's file, or a skill's folder."""
    return "/".join(name.split("/")[:3])


def _digest(data: bytes) -> str:
    """A checkout's CRLF and an editor's BOM are no edit."""
    text = data if b"\0" in data else data.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()


def _replace(path: str, file: File) -> None:
    """With no fsync, which would cost more than all the rest."""
    scratch = f"{os.path.dirname(path)}/{_SCRATCH}"
    mode = 0o777 if file.executable else 0o666
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(scratch, flags, mode), "wb", buffering=4096) as stream:
        stream.write(file.data)
    os.replace(scratch, path)

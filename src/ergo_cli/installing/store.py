"""The installed files: folders in the user's state that are named by content and never change."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ergo_agent.home import Home
from ergo_agent.lock import Pin, read_lock, stored_at, user_lock
from ergo_agent.pinned_root import PinnedRoot
from ergo_agent.project import Declaration, Project
from ergo_runtime.errors import InputError
from ergo_runtime.resources.root import Root

from ..packaging.manifest import file_digest
from ..packaging.sources import File, write_files
from ..packaging.validate import listing

_RESTORE = "Run `ergo install` to restore what the lock file pins."


@dataclass(frozen=True)
class Installed:
    name: str
    pin: Pin
    folder: Path

    @cached_property
    def root(self) -> Root:
        return PinnedRoot(self.folder, self.pin)

    def faults(self) -> list[InputError]:
        """One for each file that is changed, missing or added, against the lock."""
        if not self.folder.is_dir():
            return [InputError(f"{self.name} is not on this machine.", _RESTORE, path=self.folder)]
        present, faults = listing(self.folder), []
        for name in sorted(present.keys() | self.pin.files.keys()):
            if name not in present:
                cause = "The lock file lists it, but it is missing."
            elif name not in self.pin.files:
                cause = "It was added: the lock file has no hash for it."
            elif not present[name] or file_digest(self.folder / name) != self.pin.files[name]:
                cause = "It has changed: its hash is not the lock file's."
            else:
                continue
            faults.append(InputError(cause, _RESTORE, path=self.folder / name))
        return faults


def find_installed(name: str) -> Installed | None:
    """The working folder's package of that name, or else the user's."""
    home = Home(os.environ)
    for lock in (Project(Path.cwd(), Declaration()).lock, user_lock(home)):
        for known, pin in read_lock(lock).items():
            if known.lower() == name.lower():
                return Installed(known, pin, stored_at(home, pin))
    return None


def store(package: Installed, files: Mapping[str, File]) -> None:
    """The folder appears whole or not at all. The caller holds the store's lock."""
    if not package.faults():
        return
    staging = package.folder.with_name(".staging")
    shutil.rmtree(staging, ignore_errors=True)  # what a killed install left
    write_files(files, staging / "new")
    if os.path.lexists(package.folder):
        package.folder.rename(staging / "damaged")
    (staging / "new").rename(package.folder)
    shutil.rmtree(staging)

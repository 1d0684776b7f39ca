"""Whose packages a command is about: the user's, or the working folder's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ergo_agent.files import locked_folder, replace_file
from ergo_agent.home import Home
from ergo_agent.lock import (
    MAX_LOCK_BYTES,
    Pin,
    encode_lock,
    read_lock,
    store_folder,
    stored_at,
    user_lock,
)
from ergo_agent.project import Declaration, Project, find_project
from ergo_agent.trust import TrustStore
from ergo_runtime.errors import InputError

from .store import Installed


@dataclass(frozen=True, slots=True)
class Scope:
    home: Home
    project: Path | None

    @property
    def lock(self) -> Path:
        return Project(self.project, Declaration()).lock if self.project else user_lock(self.home)

    @property
    def label(self) -> str:
        return "project" if self.project else "user"

    @property
    def base(self) -> Path:
        """Where the lock's relative sources start."""
        return self.project or self.home.state

    def packages(self) -> dict[str, Installed]:
        return {name: self.place(name, pin) for name, pin in sorted(read_lock(self.lock).items())}

    def place(self, name: str, pin: Pin) -> Installed:
        return Installed(name, pin, stored_at(self.home, pin))

    def is_trusted(self) -> bool:
        if not self.project:
            return True
        try:
            return TrustStore(self.home.trust).standing(find_project(self.project)) == "trusted"
        except InputError:
            return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        store = store_folder(self.home)
        self.home.state.mkdir(0o700, parents=True, exist_ok=True)
        store.mkdir(0o700, exist_ok=True)
        with ExitStack() as held:
            for folder in dict.fromkeys(filter(None, (store.resolve(), self.project))):
                held.enter_context(locked_folder(folder))
            yield

    def record(self, changes: Mapping[str, Pin | None]) -> None:
        """The one step that switches from the old state to the new. The caller holds the lock."""
        pins = {name: pin for name, pin in {**read_lock(self.lock), **changes}.items() if pin}
        if len(data := encode_lock(pins)) > MAX_LOCK_BYTES:  # then no command could read it
            cause = f"The lock file would be larger than {MAX_LOCK_BYTES >> 20} MiB."
            raise InputError(cause, "Remove a large package first.", path=self.lock)
        if not self.project:
            replace_file(self.lock, data)
            return
        if not self.lock.parent.resolve().is_relative_to(self.project):
            cause = "It is a link that leaves the project."
            raise InputError(cause, "Make it a folder.", path=self.lock.parent)
        # The user has seen this change, but not whatever else an untrusted project holds.
        vouched = self.is_trusted() or not find_project(self.project).configuration_names()
        replace_file(self.lock, data, private=False)
        if vouched:
            TrustStore(self.home.trust).grant(find_project(self.project))


def choose_scopes(*, project: bool, user: bool) -> list[Scope]:
    """Those that the flags allow, the project's first. With neither flag it must have a lock."""
    if project and user:
        raise InputError("--project and --user exclude each other.", "Give one of them.")
    home = Home(os.environ)
    here, own = Scope(home, Path.cwd().resolve()), Scope(home, None)
    if project:
        return [here]
    return [here, own] if here.lock.exists() and not user else [own]

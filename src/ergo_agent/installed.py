"""The roots of installed packages."""

from collections.abc import Iterator
from pathlib import Path

from ergo_runtime.errors import InputError
from ergo_runtime.resources.root import Root

from .home import Home
from .lock import read_lock, stored_at, user_lock
from .pi_packages import pi_roots
from .pinned_root import PinnedRoot
from .project import Project


def installed_roots(
    home: Home, project: Project, *, trusted: bool, notices: list[str]
) -> list[Root]:
    """The project's packages, which are only as trusted as it is, then the user's, then Pi's."""
    return [
        *_pinned(home, project.lock, trusted, "ergo install", notices),
        *_pinned(home, user_lock(home), True, "ergo install --user", notices),
        *pi_roots(home, project.settings if trusted else None, notices),
    ]


def required_roots(home: Home, lock: Path) -> list[Root]:
    """Every package of a lock, for work that would be wrong without one of them."""
    roots: list[Root] = []
    for name, pin in sorted(read_lock(lock).items()):
        if not (folder := stored_at(home, pin)).is_dir():
            cause = f"It pins {name}, which is not on this machine."
            raise InputError(cause, "Run `ergo install`.", path=lock)
        roots.append(PinnedRoot(folder, pin))
    return roots


def _pinned(
    home: Home, lock: Path, trusted: bool, command: str, notices: list[str]
) -> Iterator[Root]:
    try:
        pins = read_lock(lock)
    except InputError as fault:
        notices.append(f"Skipped installed packages. {fault}")
        return
    for name, pin in sorted(pins.items()):
        if (folder := stored_at(home, pin)).is_dir():
            yield PinnedRoot(folder, pin, trusted=trusted, package=name)
        else:
            notices.append(f"{lock} pins {name}, which is not on this machine. Run `{command}`.")

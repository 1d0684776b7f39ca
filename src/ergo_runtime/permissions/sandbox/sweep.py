"""After a command: taking back what no mount could prevent, such as a new `.claude` folder."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress

import msgspec

from ..paths import link_text, outermost, within
from ..workspace import Workspace
from .survey import Survey

_RECORD = "before"
_MAX_SHOWN = 5


class Before(msgspec.Struct):
    """How things stood when the command started."""

    workspace: Workspace
    guarded: set[str]
    links: dict[str, str]
    absent: set[str]
    temporary: str

    def save(self, scratch: str) -> None:
        import pickle  # unlike JSON, it holds any file name

        with open(os.path.join(scratch, _RECORD), "xb") as file:
            pickle.dump(self, file)


def sweep(before: Before, survey: Survey) -> str:
    """Gives a note for the model. Nothing is deleted: the user may have made it meanwhile."""
    root, opened = before.workspace.root, set[str]()
    while True:
        found = survey.walk(root, skip=before.guarded)
        if not (closed := set(found.closed) - opened):
            break
        opened |= closed
        for folder in closed:
            _open_up(folder)
    changed = {link for link, text in before.links.items() if link_text(link) != text}
    new = {path for path in found.locked if not within(path, before.guarded)} - before.links.keys()
    new.update(os.path.join(f, "HEAD") for f in found.git_folders if not within(f, new))
    for path in before.absent:
        new.add(_first_link(path, root) or path)
    strays = sorted(p for p in outermost(new | changed) if os.path.lexists(p))
    notes = [_move_out(strays, before)] if strays else []
    for link in changed:
        _forcibly(link, lambda: os.symlink(before.links[link], link))  # noqa: B023
    if changed:
        notes.append(f"Protected links were put back: {_names(sorted(changed), root)}.")
    return " ".join(notes)


def after_crash(scratch: str, _note: str) -> None:
    """The watchdog calls this. Deny rules died with Ergo, so it goes by configuration alone."""
    import pickle

    try:
        with open(os.path.join(scratch, _RECORD), "rb") as file:
            before: Before = pickle.load(file)
        space = before.workspace
        sweep(before, Survey(space.is_secret, space.is_configuration, space.configuration))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _first_link(path: str, root: str) -> str | None:
    """A link on the way to a path that had none. Nothing is ever moved through it."""
    step = root
    for name in os.path.relpath(path, root).split("/"):
        if os.path.islink(step := os.path.join(step, name)):
            return step
    return None


def _move_out(strays: list[str], before: Before) -> str:
    root, folder = before.workspace.root, ""
    with suppress(OSError):
        folder = tempfile.mkdtemp(prefix="ergo-blocked-", dir=before.temporary)
    for path in strays:
        # The rename disarms it at once, even if it can't be copied to another disk.
        aside = os.path.join(os.path.dirname(path), f"ergo-blocked-{os.urandom(4).hex()}")
        _forcibly(path, lambda: os.rename(path, aside))  # noqa: B023
        with suppress(OSError):
            if folder:
                target = os.path.join(folder, os.path.relpath(path, root))
                os.makedirs(os.path.dirname(target), exist_ok=True)
                shutil.move(aside, target)
    where = folder or "ergo-blocked-* beside it"
    return f"The sandbox can't create {_names(strays, root)}, so that was moved to {where}."


def _forcibly(path: str, change: Callable[[], None]) -> None:
    try:
        change()
    except PermissionError:
        _open_up(os.path.dirname(path))
        change()


def _open_up(folder: str) -> None:
    """The command may have taken away our access, to keep something from being found."""
    with suppress(OSError):
        os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode) | stat.S_IRWXU)


def _names(paths: list[str], root: str) -> str:
    names = ", ".join(repr(os.path.relpath(path, root)) for path in paths[:_MAX_SHOWN])
    return names + (f" and {len(paths) - _MAX_SHOWN} more" if paths[_MAX_SHOWN:] else "")

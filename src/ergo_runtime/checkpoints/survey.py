"""Looking at files, within the limits, and telling which folders need a look."""

import marshal
import os
import pkgutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ..errors import ToolError
from ..permissions.workspace import MARKS_FOLDER, Workspace, may_be_trust_store
from . import fingerprints
from .state import Keep, Stamp, State, in_git, is_cache, read_state, stamp_of
from .vault import Vault

MAX_FILES = 1_000_000
MAX_BYTES = 20 * 10**9
_SPARE_BYTES = 100 * 10**6
_FILES_FOR_EACH_PROCESS = 12_000
_MAX_PROCESSES = 4

# Fixed now, since they may lie in the workspace, where a sandboxed command could replace them.
_PYTHON = os.path.realpath(sys.executable or "/")
_HELPER = (pkgutil.get_data(__name__, "fingerprints.py") or b"").decode()

_GONE = (FileNotFoundError, NotADirectoryError)


class Survey:
    """One look. With `copying`, what it reads is kept, and what it can't keep is an error."""

    def __init__(self, vault: Vault, workspace: Workspace, *, copying: bool) -> None:
        self.vault, self.workspace, self.copying = vault, workspace, copying
        self.count = self.size = 0
        marks = os.path.join(workspace.root, MARKS_FOLDER)  # other runs change them meanwhile
        self._passed_over = {*workspace.private, str(vault.folder.parent), marks}

    def absolute(self, path: str) -> str:
        return os.path.join(self.workspace.root, path) if path else self.workspace.root

    def stamp(self, path: str) -> Stamp | None:
        with self._reading(path), suppress(*_GONE):
            return stamp_of(os.lstat(self.absolute(path)))
        return None

    def children(self, path: str) -> dict[str, Stamp] | None:
        """None for a folder that is gone, or closed to us."""
        found, place = {}, self.absolute(path)
        with self._reading(path), suppress(*_GONE):
            try:
                with os.scandir(place) as entries:
                    for entry in entries:
                        if not is_cache(entry) and entry.path not in self._passed_over:
                            with suppress(FileNotFoundError):
                                found[entry.name] = stamp_of(entry.stat(follow_symlinks=False))
                return found
            except PermissionError:
                # Someone else's folder is closed to the command too, but it could open ours.
                if self.copying and os.lstat(place).st_uid == os.geteuid():
                    raise
        return None

    def state(self, path: str, stamp: Stamp, keep: Keep | None) -> State | None:
        if in_git(path):
            return State("other")
        with self._reading(path), suppress(*_GONE):
            return read_state(self.absolute(path), stamp, keep)
        return None

    def needs_copy(self, path: str) -> bool:
        """The sandbox hides secrets, but not the certificates that come with installed packages."""
        place = self.absolute(path)
        return not self.workspace.is_secret(place) or may_be_trust_store(place)

    def add(self, count: int, size: int) -> None:
        self.count += count
        self.size += size
        if self.count > MAX_FILES or self.size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files" if self.count > MAX_FILES else f"{MAX_BYTES / 1e9:g} GB"
            raise ToolError(
                f"There is more here than a checkpoint holds ({limit}).",
                "Work in a smaller folder, or move data and build output out of this one.",
                path=self.workspace.root,
            )

    def check_room(self, size: int) -> None:
        """Before a large copy, so that it never fills the disk."""
        if self.copying and size > _SPARE_BYTES:
            disk = os.statvfs(self.vault.folder)
            if disk.f_bavail * disk.f_frsize < size * 1.2 + _SPARE_BYTES:
                cause = f"The disk has no room for a checkpoint of {size / 1e6:,.0f} MB."
                raise ToolError(cause, "Free some space.", path=self.vault.folder)

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"It can't be read for a checkpoint: {error.strerror}."
            fix = "Check its permissions, or move it out of the workspace."
            raise ToolError(cause, fix, path=self.absolute(path)) from None


def size_of(stamp: Stamp) -> int:
    return stamp.size if stat.S_ISREG(stamp.mode) else 0


def is_walked(path: str, stamp: Stamp) -> bool:
    return stat.S_ISDIR(stamp.mode) and not in_git(path)


def named_states(survey: Survey, paths: Sequence[str]) -> dict[str, State]:
    """What is at these paths and, for a folder, in it."""
    found = {path: stamp for path in paths if (stamp := survey.stamp(path))}
    queue = list(found.items())
    while queue:
        path, stamp = queue.pop()
        survey.add(1, size_of(stamp))
        found[path] = stamp
        if is_walked(path, stamp):
            folder = "" if path == "." else path
            children = survey.children(folder) or {}
            queue += [(os.path.join(folder, name), child) for name, child in children.items()]
    survey.check_room(survey.size)
    keep = survey.vault.keep if survey.copying else None
    return {path: state for path in found if (state := survey.state(path, found[path], keep))}


def touched_folders(workspace: Workspace, rows: list[fingerprints.Row], files: int) -> list[bytes]:
    """Shared with helper processes if the workspace is large. A share that fails is done here."""
    place = os.fsencode(workspace.root)
    shares = min(files // _FILES_FOR_EACH_PROCESS, os.cpu_count() or 1, _MAX_PROCESSES)
    exposed = any(map(workspace.holds, (_PYTHON, os.path.realpath(sys.base_prefix))))
    if shares < 2 or exposed or not os.path.basename(_PYTHON).lower().startswith("python"):
        return fingerprints.touched(place, rows)
    from concurrent.futures import ThreadPoolExecutor
    from subprocess import DEVNULL, PIPE, Popen

    command = [_PYTHON, "-I", "-S", "-c", _HELPER]

    def ask(share: list[fingerprints.Row]) -> list[bytes]:
        with (
            suppress(OSError, EOFError, ValueError),
            Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env={}) as helper,
        ):
            return list(marshal.loads(helper.communicate(marshal.dumps((place, share)))[0]))
        return fingerprints.touched(place, share)

    with ThreadPoolExecutor(shares) as pool:
        answers = pool.map(ask, [rows[start::shares] for start in range(shares)])
        return [path for answer in answers for path in answer]

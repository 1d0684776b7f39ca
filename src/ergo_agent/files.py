"""Changing files: one writer at a time, and so that a crash leaves the old content or the new."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ergo_runtime.folders import make_private


def replace_file(path: Path, data: bytes, *, private: bool = True, mode: int | None = None) -> None:
    """`private` is for the user's own state; a project's files obey the umask, or have `mode`."""
    if private:
        make_private(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".ergo-{os.urandom(6).hex()}")
    try:
        with open(
            os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666),
            "wb",
        ) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked_folder(folder: Path, *, required: bool = True) -> Iterator[None]:
    """The lock is on the folder itself: there is no file to go stale, or to be committed."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:  # some network file systems can't lock a folder
            if required:
                raise
        yield
    finally:
        os.close(descriptor)

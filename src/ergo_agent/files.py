"""Writing a file so that a reader, or a crash, sees the old content or the new."""

import os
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

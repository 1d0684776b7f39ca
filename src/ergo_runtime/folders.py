"""Folders that only their owner can open, and whose names outlast a power cut."""

import os
from pathlib import Path


def make_private(folder: Path) -> None:
    """With its missing parents, which `mkdir` would leave open to others."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def flush_folder(path: str | os.PathLike[str]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

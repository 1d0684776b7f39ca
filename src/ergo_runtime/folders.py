"""Folders for what only the user may read."""

from pathlib import Path


def make_private(folder: Path) -> None:
    """With its missing parents, which `mkdir` would leave open to others."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)

"""What a command that only reads would read."""

from collections.abc import Sequence
from typing import NamedTuple


class Search(NamedTuple):
    """How it goes through a folder."""

    follows_links: bool = False
    only: Sequence[str] = ()
    """Globs for the names of the files that it opens. None stands for all."""
    skipped_files: Sequence[str] = ()
    skipped_folders: Sequence[str] = ()
    ignores: bool = False
    """As ripgrep does, it leaves out what is hidden or ignored, unless `only` names it."""


class Reading(NamedTuple):
    paths: Sequence[str] = ()
    """The files and folders that it opens or describes."""
    search: Search | None = None
    objection: str = ""
    """Why it may still do more than read."""
    from_git: bool = False
    """Whether it shows files that git picks, which an earlier command could add to."""

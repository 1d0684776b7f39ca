"""Deny rules beyond the settings in force. They only narrow, so they need no trust."""

import os
from contextlib import suppress
from pathlib import Path

from ergo_runtime.errors import InputError
from ergo_runtime.permissions.rules import anchored

from .home import Home
from .project import Declaration, Project
from .trust import TrustStore, own_denials


def standing_denials(
    home: Home, cwd: Path, notices: list[str], *, untrusted_too: bool
) -> list[str]:
    """The user's from Claude Code, and those of the projects in `cwd` and above it."""
    users = home.claude / "settings.json"
    rules, store = _from_claude([users], home.claude, notices), TrustStore(home.trust)
    for folder in (cwd, *cwd.parents):
        project = Project(folder, Declaration())
        files = [path for path in project.claude_settings if not _is_same(path, users)]
        found = _from_claude(files, folder, notices)
        if (granted := store.denials(project)) is not None:
            found += granted
        elif untrusted_too:
            with suppress(InputError, OSError):  # the user hears that the file was skipped
                found += own_denials(project)
        elif found:
            notices.append(f"Skipped the deny rules in {folder / '.claude'}: it is not trusted.")
            continue
        rules += found if folder == cwd else (a for r in found for a in anchored(r, str(folder)))
    return rules


def _from_claude(files: list[Path], top: Path, notices: list[str]) -> list[str]:
    rules = []
    for path in filter(os.path.isfile, files):
        from .claude_rules import claude_denials

        rules += claude_denials(path, top, notices)
    return rules


def _is_same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False

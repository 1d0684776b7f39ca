"""Deny rules beyond the settings in force: Claude Code's, and those of the folders above."""

from pathlib import Path

from ergo_runtime.errors import InputError
from ergo_runtime.permissions.rules import anchored

from .home import Home
from .project import Declaration, Project, claude_denials_in
from .trust import TrustStore, own_denials

_ADVICE = "Read them, then run `ergo trust` there, or add --trust for one command."


def standing_denials(home: Home, cwd: Path, notices: list[str], *, trusted: bool) -> list[str]:
    """The user's, and those of the projects in `cwd` and above it.

    Unless `cwd` is `trusted`, a project must have been so once: with deny rules a branch could
    hide files from its reviewer, and put its own words before the model.
    """
    users = home.claude / "settings.json"
    rules, store = claude_denials_in([users], home.claude, notices), TrustStore(home.trust)
    for folder in (cwd, *cwd.parents):
        project, faults = Project(folder, Declaration()), list[str]()
        files = [path for path in project.claude_settings if not _is_same(path, users)]
        found = claude_denials_in(files, folder, faults)
        granted = store.denials(project)
        try:
            found += own_denials(project) if granted is None else granted
        except (InputError, OSError) as error:
            faults += [f"Skipped the deny rules of {folder}. {error}"] if folder != cwd else ()
        if trusted or granted is not None:
            notices += faults
            rules += (
                found if folder == cwd else (a for r in found for a in anchored(r, str(folder)))
            )
        elif found:
            notices.append(f"Skipped the deny rules of {folder}: it is not trusted. {_ADVICE}")
    return rules


def _is_same(path: Path, other: Path) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return False

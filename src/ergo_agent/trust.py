"""Which projects the user trusts. Kept outside them, and tied to their configuration's content."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from ergo_runtime.resources.layout import files_under
from ergo_runtime.resources.root import Root

from .files import replace_file
from .project import Project
from .settings import policy_of, read_settings

Standing = Literal["trusted", "lapsed", "untrusted"]


class _Grant(msgspec.Struct):
    version: Literal[1]
    project: str
    digest: str
    deny: Sequence[str] = ()


class TrustStore:
    """One file for each project, so that two commands at once can't lose each other's change."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def standing(self, project: Project) -> Standing:
        if (grant := self._read(project)) is None:
            return "untrusted"
        return "trusted" if grant.digest == _digest(project) else "lapsed"

    def denials(self, project: Project) -> Sequence[str] | None:
        """Once it has been trusted: its deny rules as they were then, and as they are."""
        if (grant := self._read(project)) is None:
            return None
        return [*grant.deny, *own_denials(project)]

    def grant(self, project: Project) -> None:
        name = ascii(str(project.folder))[1:-1]
        grant = _Grant(1, name, _digest(project), own_denials(project))
        replace_file(self._path(project), msgspec.json.encode(grant))

    def revoke(self, project: Project) -> None:
        self._path(project).unlink(missing_ok=True)

    def _read(self, project: Project) -> _Grant | None:
        try:
            return msgspec.json.decode(self._path(project).read_bytes(), type=_Grant)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _path(self, project: Project) -> Path:
        return self._folder / f"{hashlib.sha256(bytes(project.folder)).hexdigest()}.json"


def own_denials(project: Project) -> Sequence[str]:
    return policy_of([read_settings(project.settings)]).deny


def _digest(project: Project) -> str:
    digest = hashlib.sha256(msgspec.json.encode(project.declared))
    digest.update("".join(map(ascii, project.claude_denials)).encode())
    files = {
        path for place in project.configuration for path in files_under(str(place))
    } - project.synced
    for folder, layout in project.layouts:
        root = Root(folder, layout, skip=project.synced)
        # A harness prompt may be anywhere in its root, and a skill may run any file of its own.
        digest.update("".join(profile.harness or "" for profile in root.profiles).encode())
        for skill in root.skills.usable.values():
            files.update(files_under(os.path.dirname(skill.path), hidden=True))
    for path in filter(os.path.isfile, sorted(files)):
        with open(path, "rb") as file:
            digest.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()

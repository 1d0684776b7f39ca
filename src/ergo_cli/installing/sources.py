"""Any source as a folder to read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ergo_runtime.errors import InputError

from .git import fetch_git
from .npm import fetch_npm
from .spec import Spec, parse_source
from .unpack import unpack_archive

RESOURCE_FOLDERS = frozenset(("agents", "agent", "skills", "prompts", "commands", "graphs"))


@dataclass(frozen=True, slots=True)
class Fetched:
    folder: Path
    commit: str | None = None
    version: str | None = None
    """The registry's."""


@contextmanager
def fetched(source: str) -> Iterator[Path]:
    """A plain folder as it is; anything else in a scratch folder that lasts for the block."""
    with fetch(parse_source(source)) as found:
        yield found.folder


@contextmanager
def fetch(spec: Spec, commit: str | None = None, version: str | None = None) -> Iterator[Fetched]:
    """A `commit` or `version` wins over the source's own ref or range."""
    if spec.kind == "path" and os.path.isdir(spec.address):
        yield Fetched(Path(spec.address))
        return
    if spec.kind == "path" and not os.path.isfile(spec.address):
        fix = "For a repository or registry, start with git:, github: or npm:."
        raise InputError("There is no such folder or archive.", fix, path=spec.origin)
    if spec.kind == "path" and spec.address.lower().endswith(".md"):
        fix = "Name its folder, and for one agent add --agent NAME."
        raise InputError("One Markdown file is not a source.", fix, path=spec.origin)
    with scratch_folder() as scratch:
        try:
            found = _unpack(spec, commit, version, scratch)
        except InputError as fault:
            raise InputError(fault.cause, fault.fix, path=fault.path or str(spec)) from None
        try:
            yield found
        except InputError as fault:
            raise renamed(fault, found.folder, str(spec)) from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ergo-") as folder:
        yield Path(folder).resolve()


def renamed(fault: InputError, folder: Path, name: str) -> InputError:
    """The fault, with a scratch folder called by a name that means something to the user."""
    cause, fix, path = (
        text.replace(str(folder), name) for text in (fault.cause, fault.fix, fault.path or "")
    )
    return InputError(cause, fix, path=path or None, line=fault.line, code=fault.code)


def _unpack(spec: Spec, commit: str | None, version: str | None, scratch: Path) -> Fetched:
    target = scratch / "source"
    if spec.kind == "git":
        return Fetched(target, fetch_git(spec, commit, scratch, target))
    archive, version = (
        fetch_npm(spec, version, scratch) if spec.kind == "npm" else (Path(spec.address), None)
    )
    unpack_archive(archive, target)
    # Most archives wrap everything in one folder.
    tops = [path for path in target.iterdir() if path.name not in ("__MACOSX", ".DS_Store")]
    if len(tops) == 1 and tops[0].is_dir() and not tops[0].is_symlink():
        name = tops[0].name
        if not name.startswith(".") and name.lower() not in RESOURCE_FOLDERS:
            target = tops[0]
    return Fetched(target, version=version)

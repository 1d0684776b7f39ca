"""A root that finds one agent among thousands without reading them all."""

import hashlib
import os
from collections.abc import Iterable, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from ergo_runtime import __version__
from ergo_runtime.resources.layout import Layout
from ergo_runtime.resources.profile import Profile, name_key
from ergo_runtime.resources.profile_file import read_profile
from ergo_runtime.resources.root import Root

from .files import replace_file
from .pinned_root import PinnedRoot

_WORTH_AN_INDEX = 50


class _Index(msgspec.Struct):
    stamp: str
    files: dict[str, int | None]
    """For each name key, the number of its file; None if the rest of the root bears on it."""


class IndexedRoot(Root):
    """The index is only a cache, and holds only as long as no agent's file is touched."""

    def __init__(
        self,
        cache: Path,
        path: str | os.PathLike[str],
        layout: Layout | None = None,
        *,
        trusted: bool = True,
        skip: Set[str] = frozenset(),
    ) -> None:
        super().__init__(path, layout, trusted=trusted, skip=skip)
        self._cache = cache

    def get(self, name: str) -> Profile | None:
        if "agents" in vars(self) or len(self.agent_files) < _WORTH_AN_INDEX:
            return super().get(name)
        if (key := name_key(name)) not in self.index:
            return None
        if (number := self.index[key]) is None:
            return super().get(name)
        return self._alone(self.agent_files[number])

    def _alone(self, file: str) -> Profile:
        return read_profile(Path(file), self.real_path)

    @cached_property
    def index(self) -> dict[str, int | None]:
        path = self._cache / f"{hashlib.sha256(bytes(self.path)).hexdigest()}.json"
        stamp = self._stamp()
        with suppress(OSError, msgspec.DecodeError):
            if (saved := msgspec.json.decode(path.read_bytes(), type=_Index)).stamp == stamp:
                return saved.files
        numbers = {file: number for number, file in enumerate(self.agent_files)}
        files: dict[str, int | None] = dict.fromkeys(self.agents.unusable)
        for key, profile in self.agents.usable.items():
            alone = "subagent" not in profile.all_tools or profile == self._alone(profile.path)
            files[key] = numbers[profile.path] if alone else None
        with suppress(OSError):  # a read-only home only costs time
            replace_file(path, msgspec.json.encode(_Index(stamp, files)))
        return files

    def _stamp(self) -> str:
        facts: list[object] = [__version__, ascii(self.agent_files)]
        for file in self.agent_files:
            try:
                status = os.stat(file)
                facts += (status.st_ino, status.st_size, status.st_ctime_ns)
            except OSError:
                facts.append(None)
        return hashlib.sha256(msgspec.msgpack.encode(facts)).hexdigest()


def agent_names(root: Root) -> Iterable[str]:
    """Without reading each agent's file, where a lock or an index has the names."""
    if isinstance(root, PinnedRoot):
        return root.pin.agents
    if isinstance(root, IndexedRoot) and len(root.agent_files) >= _WORTH_AN_INDEX:
        return root.index
    return root.agents.usable

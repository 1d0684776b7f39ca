"""The places in a workspace whose content would run outside the sandbox, with nobody asked."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from glob import glob

from . import git
from .paths import above, within
from .rules import relative_to
from .workspace import in_package

_MODULE = re.compile(r"\w+(?:/\w+)?\.(?:pyc?|(?:[\w-]+\.)?so)")


class Programs:
    """Each fact is looked up once, before the first write that it bears on."""

    def __init__(self, root: str, env: Mapping[str, str]) -> None:
        self._root, self._env = root, env
        self._hooks: dict[str, set[str]] = {}

    def holds(self, path: str) -> bool:
        """For a file tool. The sandbox finds the hooks by its own walk."""
        is_inside = relative_to(path, self._root) is not None
        return is_inside and (self.would_run(path) or _is_shared(path))

    def would_run(self, path: str) -> bool:
        """Whether it would by this name, which is in the workspace."""
        guarded = self._places.union(*map(self._hooks_of, filter(os.path.isdir, above(path))))
        return (bool(guarded) and within(path.lower(), guarded)) or self.is_new_module(path)

    def is_new_module(self, path: str) -> bool:
        """Whether it would answer an import of Ergo's own, if only an optional one."""
        for folder, names in self._import_path.items():
            name = relative_to(path, folder) or ""
            if _MODULE.fullmatch(name) or (name.isidentifier() and os.path.islink(path)):
                # A module in a folder that was there is new only if it makes that a package.
                new = name if "/__init__." in name else name.partition("/")[0]
                if new not in names:
                    return True
        return False

    @cached_property
    def _places(self) -> set[str]:
        return self._inside(*places_of_programs(self._root, self._env))

    @cached_property
    def _import_path(self) -> dict[str, set[str]]:
        """Its folders that are in the workspace, each with what it holds."""
        return {
            folder: {*glob("*", root_dir=folder), *glob("*/__init__.*", root_dir=folder)}
            for folder in map(os.path.realpath, sys.path)
            if relative_to(folder, self._root) is not None
        }

    def _hooks_of(self, folder: str) -> set[str]:
        """What git would run or obey in a work tree here. A hook is often a link to a script."""
        if folder not in self._hooks:
            places = [*git.folders_of(folder), *git.trusted_in(folder, self._env)]
            for place in (*places, *(os.path.join(each, "hooks") for each in places)):
                with suppress(OSError), os.scandir(place) as entries:
                    places += (entry.path for entry in entries if entry.is_symlink())
            self._hooks[folder] = self._inside(*places)
        return self._hooks[folder]

    def _inside(self, *places: str) -> set[str]:
        return {real.lower() for real in _below(self._root, *places)}


def places_of_programs(root: str, env: Mapping[str, str]) -> list[str]:
    """Where programs and libraries are looked for, git's own settings, and Ergo's Python."""
    searched = (env.get(name, "").split(os.pathsep) for name in ("PATH", "LD_LIBRARY_PATH"))
    places = [os.path.join(root, folder) for folders in searched for folder in folders]
    places += (*git.personal_configs(env), sys.prefix, sys.base_prefix, *_loaded_modules(root))
    places += (folder for folder in sys.path if folder.endswith("-packages"))
    return [os.path.abspath(place) for place in places if _below(root, place)]


def _is_shared(path: str) -> bool:
    """uv and pnpm link a package's files to a cache, and so to other installs, Ergo's included."""
    return in_package(path) and os.path.isfile(path) and os.stat(path).st_nlink > 1


def _below(root: str, *places: str) -> list[str]:
    return [real for real in map(os.path.realpath, places) if relative_to(real, root)]


def _loaded_modules(root: str) -> Iterator[str]:
    """Ergo itself and a project's tools, if they are here. A package counts whole."""
    is_here: dict[str, bool] = {}
    for name, module in sys.modules.copy().items():
        if "." in name or not (spec := getattr(module, "__dict__", {}).get("__spec__")):
            continue
        files = (spec.origin, spec.cached) if spec.has_location else ()
        for place in filter(None, spec.submodule_search_locations or files):
            if (folder := os.path.dirname(place)) not in is_here:
                is_here[folder] = relative_to(os.path.realpath(folder), root) is not None
            if is_here[folder]:
                yield place

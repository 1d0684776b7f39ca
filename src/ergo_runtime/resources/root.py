"""A resource root: a folder of agents, skills, prompt templates and graphs."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from msgspec import Struct, field

from ..errors import InputError
from .layout import Layout, find_layout, markdown_files
from .profile import Profile, name_key
from .profile_file import NotAnAgent, file_name, presumed_names, read_profile
from .roles import settle_roles
from .skills import SKILL_FILE, Shelf, Skill, Template, read_skill, read_template

if TYPE_CHECKING:
    from ..integrations.acp.config import ExternalAgent

GRAPHS = "graphs"
ROOT_PARTS = ("agents", "prompts", "skills", GRAPHS, "package.json")

_TEMPLATE_FOLDERS = ("commands", "prompts", "templates")
_OTHER_KINDS = (f"/{SKILL_FILE}".lower(), ".prompt.md", ".instructions.md")


class Agents(Struct):
    """A root's agents, by name key."""

    usable: dict[str, Profile] = field(default_factory=dict)
    unusable: dict[str, InputError] = field(default_factory=dict)
    faults: list[InputError] = field(default_factory=list)


class Root:
    """Each kind is read when first asked for. What a root that isn't `trusted` holds never runs.

    `skip` has the absolute paths of files to leave out.
    """

    external: Mapping[str, "ExternalAgent"] = MappingProxyType({})
    """By the paths of their profiles. A folder has none."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        layout: Layout | None = None,
        *,
        trusted: bool = True,
        skip: Set[str] = frozenset(),
    ) -> None:
        self.path, self.trusted, self.skip = Path(os.path.abspath(path)), trusted, skip
        self.layout = layout or find_layout(self.path)
        places = (*self.layout.agents, *self.layout.skills, *self.layout.templates, GRAPHS)
        if layout is None and not any((self.path / place).exists() for place in places):
            cause = (
                "It has no agents/ folder." if self.path.exists() else "There is no such folder."
            )
            raise InputError(
                cause, "A resource root is a folder that holds agents/NAME.md.", path=path
            )

    @property
    def entry(self) -> str | None:
        """The `entryAgent` that its `package.json` declares."""
        return self.layout.entry

    @property
    def profiles(self) -> list[Profile]:
        """The usable ones, by name."""
        return sorted(self.agents.usable.values(), key=lambda profile: profile.name)

    @property
    def faults(self) -> list[InputError]:
        """One for each agent's file that can't be used."""
        return self.agents.faults

    def get(self, name: str) -> Profile | None:
        """Raises for a broken agent, so that another root's agent doesn't silently stand in."""
        agents, key = self.agents, name_key(name)
        if key not in agents.usable and key in agents.unusable:
            raise agents.unusable[key]
        return agents.usable.get(key)

    @cached_property
    def real_path(self) -> Path:
        return self.path.resolve()

    @cached_property
    def agent_files(self) -> list[str]:
        return [p for p in self._files(self.layout.agents) if not p.lower().endswith(_OTHER_KINDS)]

    @cached_property
    def agents(self) -> Agents:
        found, repeated = Agents(), set()
        for path in self.agent_files:
            try:
                profile = read_profile(Path(path), self.real_path)
            except NotAnAgent as reason:
                if os.path.basename(os.path.dirname(path)) == "agents":  # deeper ones are notes
                    found.unusable.setdefault(name_key(file_name(path)), reason)
                continue
            except InputError as fault:
                found.faults.append(fault)
                found.unusable.update(dict.fromkeys(map(name_key, presumed_names(path)), fault))
                continue
            key = name_key(profile.name)
            if (first := found.usable.setdefault(key, profile)) is not profile:
                repeated.add(key)
                found.unusable[key] = _duplicate(first, profile)
                found.faults.append(found.unusable[key])
        found.usable = settle_roles({k: p for k, p in found.usable.items() if k not in repeated})
        return found

    @cached_property
    def skills(self) -> Shelf[Skill]:
        shelf: Shelf[Skill] = Shelf()
        inside = "\0"
        # In this order a skill comes just before the files in its folder, which are not skills.
        files = [
            p
            for p in self._files(self.layout.skills)
            if os.path.basename(p).lower() == SKILL_FILE.lower()
        ]
        for path in sorted(files, key=lambda path: os.path.dirname(path) + os.sep):
            if not path.startswith(inside):
                inside = os.path.dirname(path) + os.sep
                shelf.add(Path(path), Path(path).parent.name, read_skill)
        return shelf

    @cached_property
    def templates(self) -> Shelf[Template]:
        shelf: Shelf[Template] = Shelf()
        paths = list(map(Path, self._files(self.layout.templates)))
        stems = Counter(path.stem.lower() for path in paths)
        for path in paths:
            # git/status.md and db/status.md are /git:status and /db:status.
            grouped = stems[path.stem.lower()] > 1 and path.parent.name not in _TEMPLATE_FOLDERS
            shelf.add(
                path, path.stem, partial(read_template, group=path.parent.name if grouped else "")
            )
        return shelf

    def _files(self, places: Sequence[str]) -> list[str]:
        base = str(self.path)
        found = (
            path
            for place in places
            for path in markdown_files(os.path.normpath(os.path.join(base, place)))
        )
        return [path for path in dict.fromkeys(found) if path not in self.skip]


def _duplicate(first: Profile, second: Profile) -> InputError:
    return InputError(
        f"Duplicate name: {first.path} is also called '{second.name}'.",
        "Rename or remove one of them.",
        path=second.path,
        line=second.source.lines.get("name"),
        code="duplicate-name",
    )

"""Agents that are defined in code, as a root like any other."""

import os
from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from ..errors import InputError
from ..permissions.rules import parse_rule, split_rules
from ..providers.model import ThinkingLevel
from ..text import well_formed
from .layout import Layout
from .profile import MAY_DELEGATE_TO, Profile, is_name, name_key
from .root import Agents, Root

_LISTS = ("tools", "optional_tools", "scoped_tools", "delegates", "external_delegates")


class CodeRoot(Root):
    def __init__(self, profiles: Iterable[Profile]) -> None:
        super().__init__(os.devnull, Layout((), (), ()))
        self.agents = Agents()
        for profile in map(_checked, profiles):
            if self.agents.usable.setdefault(name_key(profile.name), profile) != profile:
                raise InputError(f"Two agents are called '{profile.name}'.", "Rename one of them.")


def _checked(profile: Profile) -> Profile:
    """Holds it to what a file is held to."""
    if not is_name(profile.name):
        fix = "Use letters, digits, '.', '_' and '-'."
        raise InputError(f"'{profile.name}' can't be an agent's name.", fix)
    path = f"<agent {profile.name}>"
    for key, known in (("role", MAY_DELEGATE_TO), ("thinking_level", get_args(ThinkingLevel))):
        if (value := getattr(profile, key)) and value not in known:
            raise InputError(f"Its {key} is '{value}'.", f"Use {', '.join(known)}.", path=path)
    if not isinstance(profile.instructions, str):
        raise InputError("Its instructions are not text.", "Give a string.", path=path)
    lists = {}
    for key in _LISTS:
        value = getattr(profile, key)
        lists[key] = tuple(split_rules(value) if isinstance(value, str) else value)
        if not all(isinstance(name, str) for name in lists[key]):
            fix = "Give names here, and the functions to Runtime(tools=...)."
            raise InputError(f"Its {key} hold something that is not a name.", fix, path=path)
    for rule in lists["scoped_tools"]:
        if parse_rule(rule.removeprefix("!")).pattern is None:
            raise InputError(f"'{rule}' has no pattern.", "Write TOOL(PATTERN).", path=path)
    profile = replace(profile, **lists, path=path, instructions=well_formed(profile.instructions))
    if profile.delegates and "subagent" not in profile.all_tools:
        fix = "Add 'subagent' to its tools, and give it the role 'sub' or 'main'."
        raise InputError("It has delegates, but no way to call them.", fix, path=path)
    return profile

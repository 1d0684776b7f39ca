"""The single things that an agent can do, and whether one of them holds another."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from ergo_runtime.permissions.rules import command_regex, holds_the_command, parse_rule
from ergo_runtime.resources.aliases import OUR_NAMES
from ergo_runtime.resources.grants import WHOLE, denies_part
from ergo_runtime.resources.profile import Profile

WRITERS = ("edit", "write")
CHANGERS = ("bash", *WRITERS)
READERS = ("read", "grep", "find", "ls", "git_read")
RUNS_MODEL = "the run's model"

# Words, and quoted strings in which the shell expands nothing.
_PLAIN = re.compile(r"""(?:[^;&|<>()`$\\{}#'"\x00-\x08\x0a-\x1f]|'[^']*'|"[^"`$\\]*")*+""")
_ANY_TEXT = "\ue000"
_SIMPLE_COMMAND = re.compile(rf"[^'\"\\?^{_ANY_TEXT}]*")
_LISTED = 8


class Ability(NamedTuple):
    kind: Literal["tool", "model", "host-agent"]
    """A host's agent is a delegate that is not in sight: it could do anything."""
    name: str
    pattern: str = WHOLE
    denied: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.kind == "host-agent":
            return "any agent of the host" if self.name == WHOLE else f"the host's '{self.name}'"
        text = self.name if self.pattern == WHOLE else f"{self.name}({self.pattern})"
        return f"{text} except ({', '.join(self.denied)})" if self.denied else text

    @property
    def changes_things(self) -> bool:
        return self.kind == "tool" and self.name in CHANGERS


def abilities_of(profile: Profile) -> Iterator[Ability]:
    denials = [parse_rule(text) for text in profile.denials]
    for written, patterns in profile.grants.items():
        tool = written.lower()
        denied = {rule.pattern or WHOLE for rule in denials if rule.tool in _limited_by(tool)}
        denied |= {rule.tool for rule in denials if denies_part(rule.tool, tool)}
        for pattern in patterns:
            yield Ability("tool", tool, pattern, tuple(sorted(denied)))
    yield model_of(profile)


def model_of(profile: Profile) -> Ability:
    route = profile.route("*/*") or ""
    names = [] if route == "*/*" else [route.removeprefix("*/")]
    names += [f"the hint '{profile.model_hint.lower()}'"] if profile.model_hint else []
    return Ability("model", " with ".join(names) or RUNS_MODEL)


def _limited_by(tool: str) -> tuple[str, ...]:
    """The tools whose denials the gate holds against this one. A host's own may touch files."""
    if tool in READERS:
        return (tool, "read")
    if tool in WRITERS or not (tool in OUR_NAMES or tool.startswith(("mcp:", "mcp__"))):
        return ("read", *WRITERS)
    return (tool,)


def beyond(abilities: Iterable[Ability], held: Collection[Ability]) -> list[Ability]:
    """Those that can't be shown to lie within one that is held."""
    others = [ability for ability in abilities if ability not in held]
    by_name: dict[tuple[str, str], list[Ability]] = {}
    for ability in held if others else ():
        by_name.setdefault(ability[:2], []).append(ability)
    return [
        ability
        for ability in others
        if not any(
            _within(ability, wider)
            for name in _wider_names(ability)
            for wider in by_name.get((ability.kind, name), ())
        )
    ]


def _wider_names(ability: Ability) -> list[str]:
    name = ability.name
    if ability.kind == "host-agent":
        return [name, WHOLE]
    if ability.kind == "tool" and name.startswith(("mcp:", "mcp__")):
        server = [f"mcp:{name.split('__')[1]}"] if name.startswith("mcp__") else []
        return [name, *server, "mcp:*"]
    return [name]


def _within(ability: Ability, wider: Ability) -> bool:
    fits = _command_fits if ability.name == "bash" else _path_fits

    def inside(pattern: str, outer: str) -> bool:
        return outer in (WHOLE, pattern) or fits(pattern, outer)

    def still_denied(denial: str) -> bool:
        if ability.name.startswith(("mcp:", "mcp__")):
            meets = fnmatchcase(ability.name, denial) or denies_part(denial, ability.name)
            whole_server = denial.startswith("mcp:") and denies_part(ability.name, denial)
            return denial in ability.denied or not (meets or whole_server)
        one_command = ability.name == "bash" and "*" not in ability.pattern
        if one_command and not holds_the_command(denial, ability.pattern):
            return True
        # With a `^`, a pattern denies no more than it does without.
        plain = denial.removeprefix("^") if ability.name == "bash" else denial
        return any(other == denial or inside(plain, other) for other in ability.denied)

    return inside(ability.pattern, wider.pattern) and all(map(still_denied, wider.denied))


def _command_fits(pattern: str, outer: str) -> bool:
    """Each `*` is tried as a character that only another `*` can match."""
    if not _SIMPLE_COMMAND.fullmatch(pattern + outer):
        return False
    bare = pattern[:-2]
    forms = [bare, f"{bare} *"] if pattern.endswith((" *", ":*")) else [pattern]
    return all(_is_the_command(outer, form.replace("*", _ANY_TEXT)) for form in forms)


def _path_fits(pattern: str, outer: str) -> bool:
    folder = os.path.normpath(outer.removesuffix("/**"))
    if re.search(r"[*?\[]", folder) or ".." in f"{pattern}/{outer}".split("/"):
        return False
    return os.path.normpath(pattern).startswith(f"{folder}/")


def in_order(abilities: Iterable[Ability]) -> list[Ability]:
    """The weightiest first, so that a shortened list never hides a shell."""
    return sorted(
        abilities,
        key=lambda a: (
            not a.changes_things,
            a.pattern != WHOLE,
            a.kind == "tool",
            a.name not in OUR_NAMES,
            a,
        ),
    )


def listed(items: Collection[object], limit: int = _LISTED) -> str:
    shown = [str(item) for item, _ in zip(items, range(limit), strict=False)]
    return ", ".join(shown) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def _is_the_command(pattern: str, command: str) -> bool:
    """Whether the line is one plain command that fits the pattern."""
    command = command.strip()
    if not _PLAIN.fullmatch(command):
        return False
    words = shlex.split(command)
    if not words or re.search(r"[\s=]", words[0]):
        return False
    return command_regex(pattern).fullmatch(" ".join(words)) is not None

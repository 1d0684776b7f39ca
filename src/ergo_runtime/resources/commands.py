"""`/skill:NAME` and `/TEMPLATE` at the start of a prompt."""

import os
import re
from collections.abc import Sequence

from ..errors import InputError, did_you_mean
from .root import Root
from .skills import Skill, command_key, read_body

_COMMAND = re.compile(r"\s*/(skill:)?([^\s/]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_ARGUMENT = re.compile(r""""([^"]*)"(?=\s|$)|'([^']*)'(?=\s|$)|(\S+)""")
_POSITION = re.compile(r"\$(\d)(?!\d|[.,]\d)")
_INDEX = re.compile(r"\$ARGUMENTS\[(\d{1,3})\]")
PLACEHOLDER = re.compile(
    r"""\$(?:
        (?P<bare>[1-9](?![\d]|[.,]\d)|@|ARGUMENTS\b)
      | \{(?P<braced>[1-9]\d{0,3}|@|ARGUMENTS)(?::-(?P<default>[^}]{0,500}))?\}
      | \{@:(?P<start>\d{1,4})(?::(?P<count>\d{1,4}))?\}
    )""",
    re.VERBOSE,
)


def visible_skills(roots: Sequence[Root]) -> list[Skill]:
    """By name. Of two with one name, the earlier root's is visible."""
    found = {key: skill for root in reversed(roots) for key, skill in root.skills.usable.items()}
    return [found[key] for key in sorted(found)]


def expand_command(prompt: str, roots: Sequence[Root]) -> str:
    """A prompt that starts with no known command is left as it is: it may start with a path."""
    if not (command := _COMMAND.fullmatch(prompt)):
        return prompt
    is_skill, name, arguments = command[1], command[2], (command[3] or "").strip()
    # Trusted roots come first, so the others only explain a miss.
    for root in sorted(roots, key=lambda root: not root.trusted):
        item = root.skills.get(name) if is_skill else root.templates.get(name)
        if item is None or not command_key(name):
            continue
        if not root.trusted:
            fix = "Read it, then run `ergo trust`, or add --trust for one command."
            raise InputError("Its project is not trusted.", fix, path=item.path)
        if not (body := read_body(item.path)).strip():
            raise InputError("It has no text to send.", "Write its instructions.", path=item.path)
        if not is_skill:
            return fill_template(counted_from_one(body, item.path), arguments)
        folder = os.path.dirname(item.path)
        heading = f"Follow the skill '{item.name}'. Its files are in {folder}."
        return "\n\n".join(filter(None, (heading, body.replace("{baseDir}", folder), arguments)))
    if is_skill:
        names = [skill.name for skill in visible_skills([root for root in roots if root.trusted])]
        fix = f"{did_you_mean(name, names)}The skills are: {', '.join(names) or 'none'}."
        raise InputError(f"There is no skill '{name}'.", fix)
    return prompt


def counted_from_one(body: str, path: str) -> str:
    """Claude Code counts from 0, but once didn't: only a `$0` tells which a command means."""

    def next_one(found: re.Match[str]) -> str:
        return f"${{{int(found[1]) + 1}}}"

    if ".claude" in path.split(os.sep) and "0" in _POSITION.findall(body):
        body = _POSITION.sub(next_one, body)
    return _INDEX.sub(next_one, body)


def fill_template(body: str, text: str) -> str:
    """In one pass, so nothing is expanded twice. With no placeholder, the arguments follow it."""
    arguments = [found[found.lastindex or 0] for found in _ARGUMENT.finditer(text)]

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder["start"]:
            rest = arguments[max(int(placeholder["start"]) - 1, 0) :]
            return " ".join(rest[: int(placeholder["count"] or len(rest))])
        which = placeholder["bare"] or placeholder["braced"]
        if which.isdigit():
            value = "".join(arguments[int(which) - 1 : int(which)])
        else:
            value = text if "\n" in text else " ".join(arguments)  # pasted text keeps its lines
        return value or placeholder["default"] or ""

    filled, count = PLACEHOLDER.subn(fill, body)
    return filled if count or not text else f"{body}\n\n{text}"

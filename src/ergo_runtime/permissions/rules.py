"""Allow and deny rules: `TOOL` or `TOOL(PATTERN)`."""

import os
import re
import unicodedata
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import Struct

from ..errors import InputError

if TYPE_CHECKING:
    from ..tools.contract import Tool

_RULE = re.compile(r"([\w.:*-]+)(?:\(([^\0\ud800-\udfff]+)\))?")

_SEPARATORS = re.compile(r"[;&|<>(){}`\n]")
_QUOTING = re.compile(r"""\\\n|['"\\]""")
FILE_TOOLS = ("edit", "find", "git_read", "grep", "ls", "read", "write")
_NOT_ONE_PATH = re.compile(r"""^["'!]|\\$|,|\n""")
_UNSPELLABLE = re.compile(r"[,\n()\[\\\ud800-\udfff]")
_ONE = re.escape("?")
_WILDCARDS = re.compile(r"[*?\[]")


class Rule(Struct, frozen=True):
    text: str
    tool: str
    pattern: str | None

    def names(self, tool: str) -> bool:
        return fnmatchcase(tool.lower(), self.tool)

    def names_any_of(self, tool: "Tool") -> bool:
        """For denying: also by a name that may be another tool's."""
        return any(map(self.names, (tool.name, *tool.aliases, *tool.likenesses)))


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule:
    found = _RULE.fullmatch(text.strip())
    if not found or (found[2] is not None and not found[2].strip()):
        raise InputError(
            f"'{text}' is not a rule.",
            "Write one TOOL or TOOL(PATTERN), such as 'bash(git diff *)' or 'write(docs/**)'.",
        )
    rule = Rule(text, found[1].lower(), found[2] and found[2].strip())
    if rule.tool in FILE_TOOLS and _NOT_ONE_PATH.search(rule.pattern or ""):
        fix = "Write a rule for each path or glob, unquoted, as in 'read(*.csv), read(*.json)'."
        raise InputError(f"The rule '{text}' would match no file.", fix)
    return rule


def anchored(text: str, folder: str) -> list[str]:
    """What a deny rule that was written for this folder comes to in any other."""
    rule = parse_rule(text)
    pattern = rule.pattern or ""
    if rule.tool == "bash" or "/" not in pattern.rstrip("/") or pattern.startswith(("~", "//")):
        return [text]
    top = _UNSPELLABLE.sub("?", folder.rstrip("/"))
    moved = f"{rule.tool}({top}/{pattern.removeprefix('./').lstrip('/')})"
    if not pattern.startswith("/"):
        return [moved]
    is_absolute = relative_to(pattern, top) is not None
    return [text] if is_absolute else [text, moved]  # a leading `/` has both meanings


def split_rules(text: str) -> list[str]:
    """Split at the commas that are outside parentheses."""
    if "(" not in text:
        return [part.strip() for part in text.split(",") if part.strip()]
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def plain_command(pattern: str) -> str:
    return " ".join(_QUOTING.sub("", pattern.removeprefix("^")).split())


@lru_cache(maxsize=1024)
def command_regex(pattern: str, *, denying: bool = False) -> re.Pattern[str]:
    """`*` is any text. A last ` *` (or `:*`) also matches no arguments at all."""
    words = plain_command(pattern)
    any_arguments = words.endswith((" *", ":*"))
    first, *rest = map(re.escape, (words[:-2] if any_arguments else words).split("*"))
    # Taking the earliest match of each middle part loses nothing, and keeps long lines linear.
    body = "".join(
        (first, *(f"(?>.*?{part})" for part in rest[:-1]), *(f".*{p}" for p in rest[-1:]))
    )
    body = body.replace(_ONE, ".") if denying else body
    return re.compile(f"{body}(?: .*)?" if any_arguments else body, re.DOTALL)


def holds_the_command(pattern: str, command: str) -> bool:
    """Whether the pattern starts at any word of the text.

    It errs towards a match, so that `sudo rm`, `/bin/rm` and `sh -c 'rm x'` count as `rm`.
    """
    regex = command_regex(pattern, denying=True)
    first, star, _ = re.sub(r"[ :]\*$", "", plain_command(pattern)).partition("*")
    starts = re.compile(f"(?<![^ /=$])(?={re.escape(first).replace(_ONE, '.')})")
    line = _QUOTING.sub("", command)
    for part in (line, *_SEPARATORS.split(line)):
        text = " ".join(part.split())
        # Before a `*`, the earliest start does for all, which keeps long lines linear.
        places = islice(starts.finditer(text), 1 if star else None)
        if any(regex.fullmatch(text, place.start()) for place in places):
            return True
    return False


class PathPattern:
    """A glob over resolved paths. A folder stands for all that is in it.

    For denying it ignores case and how accents are composed, as some file systems do, a bare name
    matches at any depth, and `*` also crosses folders, as it does for OpenCode. A leading `/` is
    also the workspace, as it is for Claude Code.
    """

    def __init__(self, pattern: str, workspace: str, *, denying: bool) -> None:
        parts = pattern.split("/")
        fixed = next((i for i, part in enumerate(parts) if _WILDCARDS.search(part)), len(parts))
        start = "/".join(parts[:fixed]) or ("/" if pattern.startswith("/") else "")
        self.literal = _WILDCARDS.split(pattern)[0]
        """What the pattern spells out before its first wildcard."""
        self._fold = denying
        # Brackets may also stand for themselves, as in app/[id]/page.tsx.
        folded = self._folded(pattern)
        spellings = (folded, folded.replace("[", "[[]")) if denying else ()
        self._loose = [glob + below for glob in spellings for below in ("", "/*")]
        self._base = self._folded(os.path.realpath(os.path.join(workspace, start)))
        self._workspace = self._folded(workspace)
        glob = self._folded("/".join(parts[fixed:]))
        self._below_base = _matcher(f"/{glob}") if glob else None
        is_name = denying and "/" not in pattern.rstrip("/")
        self._any_depth = _matcher(f"**/{folded}") if is_name else None
        self._from_workspace = None
        if denying and re.match("/[^/]", pattern):
            self._from_workspace = PathPattern(f".{pattern}", workspace, denying=True)

    def _folded(self, text: str) -> str:
        return unicodedata.normalize("NFC", text).lower() if self._fold else text

    def matches(self, given: str) -> bool:
        path = self._folded(given)
        rest = relative_to(path, self._base)
        if rest is not None and (self._below_base is None or self._below_base(rest)):
            return True
        inside = relative_to(path, self._workspace)
        short = path if inside is None else inside
        if self._any_depth and self._any_depth(short.lstrip("/")):
            return True
        if self._from_workspace and self._from_workspace.matches(given):
            return True
        return any(fnmatchcase(path if glob[0] == "/" else short, glob) for glob in self._loose)


def _matcher(glob: str) -> Callable[[str], object]:
    from .glob_regex import glob_regex

    try:
        regex = glob_regex(glob)
    except (re.error, ValueError):  # [user-id] is no range, so it can only be a name
        regex = glob_regex(re.sub(r"[][\\ ]", r"\\\g<0>", glob))
    return re.compile(regex or "(?!)", re.DOTALL).search


def from_home(path: str, home: str) -> str:
    """With a leading `~` as this folder, or as the process's own if none is given."""
    if home and path.partition("/")[0] == "~":
        return home.rstrip("/") + path[1:] or "/"
    return os.path.expanduser(path)


def relative_to(path: str, folder: str) -> str | None:
    """The path from the folder, or None if it is outside: `app2` is not inside `app`."""
    if path == folder:
        return ""
    prefix = folder.rstrip(os.sep) + os.sep
    return path[len(prefix) :] if path.startswith(prefix) else None

"""Glob patterns in .gitignore's syntax, for ignore files and for the search tools' arguments."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from ..errors import ToolError
from ..permissions.glob_regex import glob_regex

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_LONE_CHOICE = re.compile(r"(?<=\.)\{(\w+)\}")
_LIST_ITEM = re.compile(r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|\[[^\]]*\]|[^,])+")
_UNCLOSED_BRACKET = re.compile(r"(?<!\\)\[(?![^/]*\])")
MAX_IGNORE_BYTES = 4 << 20
_MAX_ALTERNATIVES = 256

# To pathspec a pattern also matches all that is below it. We want the entry itself, so patterns
# and paths both get a last part that no real path has. It also tells folders from files.
_FILE, _FOLDER, _EITHER = "/\0f", "/\0d", "/\0?"


class _Glob(NamedTuple):
    positive: bool
    anchored: bool
    """Whether it is matched with the whole path, and not just the name."""
    regex: str


class Globs:
    """Lines of which the last to match decides. Neighbours share one regex, for speed."""

    def __init__(self, globs: Iterable[_Glob]) -> None:
        self._runs: list[tuple[bool, bool, re.Pattern[str]]] = []
        for positive, neighbours in groupby(globs, lambda glob: glob.positive):
            for anchored, alike in groupby(sorted(neighbours), lambda glob: glob.anchored):
                regex = re.compile("|".join(glob.regex for glob in alike), re.DOTALL)
                self._runs.append((positive, anchored, regex))
        self._runs.reverse()

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True for a match, False for a match with a `!` line, None for neither."""
        kind = _FOLDER if is_folder else _FILE
        whole, name = path + kind, path.rpartition("/")[2] + kind
        for positive, anchored, regex in self._runs:
            if regex.match(whole if anchored else name):
                return positive
        return None


def bytewise(path: str) -> str:
    """One character for each byte, which is what git's `?` and `[…]` match."""
    return path if path.isascii() else os.fsencode(path).decode("latin-1")


def ignore_rules(data: bytes) -> Globs:
    """To be asked about `bytewise` paths. As in git, a file that is too large has no rules."""
    globs: list[_Glob] = []
    if len(data) > MAX_IGNORE_BYTES:
        return Globs(globs)
    for raw in data.removeprefix(BOM_UTF8).splitlines():
        line = (raw if raw.endswith(b"\\ ") else raw.rstrip()).decode("latin-1")
        if line and not line.startswith("#"):
            with suppress(ValueError, re.error):  # as in git, a broken line matches nothing
                globs += _parse(line)
    return Globs(globs)


def file_filter(pattern: str, folder: str) -> Callable[[str], bool]:
    """A test for paths relative to the folder, from a list of globs. One with `!` excludes."""
    tidied = _LONE_CHOICE.sub(r"\1", re.sub(r", +", ",", pattern))
    # The whole counts too, since a name may hold a comma.
    parts = {pattern, *_LIST_ITEM.findall(tidied)}
    included = [glob for part in parts if part[:1] != "!" for glob in _argument(part, folder)]
    excluded = [glob for part in parts if part[:1] == "!" for glob in _argument(part[1:], folder)]
    globs = Globs([*included, *(glob._replace(positive=False) for glob in excluded)])
    return lambda path: not included if (verdict := globs.verdict(path)) is None else verdict


def _argument(body: str, folder: str) -> list[_Glob]:
    body = body.removeprefix(folder)
    body = body[1:] if body.startswith("./") else body
    if ".." in body.split("/"):
        raise ToolError("A glob can't lead out of its folder.", "Name the folder in `path`.")
    if body.endswith("/") or not body:  # a folder stands for all that is in it
        body += "**"
    try:
        # Brackets also stand for themselves, as in `app/[id]/page.tsx`.
        globs = _parse(body.replace("[", "\\["))
        if "[" in body:
            with suppress(re.error):  # [user-id] is no range
                globs += _parse(body)
        return globs
    except (ValueError, re.error) as error:
        raise ToolError(f"Bad glob: {error}.", "Write one such as 'src/**/*.py'.") from None


def _parse(line: str) -> list[_Glob]:
    positive, line = not line.startswith("!"), line.removeprefix("!")
    kind, line = _FOLDER if line.endswith("/") else _EITHER, line.removesuffix("/")
    globs = []
    for body in _alternatives(_UNCLOSED_BRACKET.sub(r"\\[", line)):
        body = body.lstrip("/") + ("/*" if body.endswith("/**") else "")
        if body and (regex := glob_regex(f"/{body}{kind}")):
            globs.append(_Glob(positive, "/" in line, regex))
    return globs


def _alternatives(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        text = waiting.pop()
        if found := _BRACES.search(text):
            before, after = text[: found.start()], text[found.end() :]
            waiting += [before + choice + after for choice in found[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(waiting) > _MAX_ALTERNATIVES:
            raise ValueError(f"it has more than {_MAX_ALTERNATIVES} alternatives")
    return done

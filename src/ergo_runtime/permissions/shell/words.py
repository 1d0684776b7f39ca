"""Words, and the expansions that turn one into arguments.

A word is a string in which each quoted character that would be special has a private stand-in.
"""

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from .limits import MAX_BRACE_WORDS, MAX_EXPANDED_WORD, Budget, Unclear

UNKNOWN = "\0"
"""Stands for text that only running the line would tell."""
PIPE = "/dev/fd/63"
"""What a process substitution becomes."""
RESERVED = re.compile("[\0-\x08\x0b-\x1f\x7f\ud800-\udfff\U000f0000-\U000f007f]")
VARIABLE = re.compile("\1(.+?)\2")

_QUOTE = "\U000f0000"
_HIDE = {ord(special): ord(_QUOTE) + ord(special) for special in "*?[]{},~="}
_SHOW = {hidden: plain for plain, hidden in _HIDE.items()} | {ord(_QUOTE): None}
_EXPANDS = re.compile("[*?\\[{~\1]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*|\d{1,9}\.\.\d{1,9})\}")
_GLOB = re.compile(r"[*?]|\[[^[]*\]")
_ONE_WORD = re.compile(r"[\w./@+-]+")


class Match(str):
    """A file name that a glob may give. Bash may give fewer, and in another order."""


def quoted(text: str) -> str:
    return _QUOTE + text.translate(_HIDE)


def variable(name: str) -> str:
    return f"\1{name}\2"


def written(word: str) -> str:
    """Without its quotes, and with nothing expanded."""
    return word if word.isascii() and "\1" not in word else VARIABLE.sub(UNKNOWN, _plain(word))


def has_glob(word: str) -> bool:
    return _GLOB.search(VARIABLE.sub("", word)) is not None


def expand(word: str, folder: str, variables: Mapping[str, str], files: Budget | None) -> list[str]:
    """With no budget of files, what a glob gives is unknown."""
    if not _EXPANDS.search(word):
        return [_plain(word)]
    if len(word) > MAX_EXPANDED_WORD and re.search(r"[*?\[{~]", word):
        raise Unclear(f"a word to expand is longer than {MAX_EXPANDED_WORD:,} characters")
    if "{" in word and "\1" in word:  # `$a{b,c}` names other variables
        return [UNKNOWN]
    arguments: list[str] = []
    for each in _braces(word):
        each = _tilde(each, variables["HOME"])
        each = VARIABLE.sub(lambda found: _value(variables.get(found[1], "")), each)
        if UNKNOWN not in each and _GLOB.search(each):
            if files is None:
                return [UNKNOWN]
            matches = sorted(_glob(each, folder, files))
            arguments += map(Match, matches)
            if matches and not re.search(
                r"[\[?]|(?:^|/)\.[^/]*\*", each
            ):  # else bash may find none
                continue
        arguments += [_plain(each)] if each else []
    return arguments


def _plain(word: str) -> str:
    return word.translate(_SHOW)


def _value(text: str) -> str:
    """Only a value that quotes make no difference to."""
    return text if _ONE_WORD.fullmatch(text) else UNKNOWN


def _braces(word: str) -> list[str]:
    if "{" not in word or not ("," in word or ".." in word):
        return [word]
    words, parts = [""], _BRACES.split(word)
    if re.search("[{}]", "".join(parts[::2])):  # nested, or a range of letters
        return [UNKNOWN]
    for place, part in enumerate(parts):
        choices = part.split(",") if place % 2 else [part]
        if place % 2 and len(choices) == 1:
            first, last = map(int, part.split(".."))
            if re.search(r"\b0\d", part) or not 0 <= last - first < MAX_BRACE_WORDS:
                return [UNKNOWN]
            choices = list(map(str, range(first, last + 1)))
        if len(words) * len(choices) > MAX_BRACE_WORDS:
            raise Unclear(f"braces make more than {MAX_BRACE_WORDS:,} words")
        words = [start + choice for start in words for choice in choices]
    return words


def _tilde(word: str, home: str) -> str:
    if home and (word == "~" or word.startswith("~/")):
        return home.translate(_HIDE) + word[1:]
    return UNKNOWN if re.match(r"~|\w+\+?=(?:.*:)?~", word, re.DOTALL) else word


def _glob(word: str, folder: str, files: Budget) -> Iterator[str]:
    first, *rest = word.split("/")
    paths = _matches("", first, folder, files)
    for part in rest:
        paths = [found for path in paths for found in _matches(f"{path}/", part, folder, files)]
    return (path for path in paths if os.path.lexists(os.path.join(folder, path)))


def _matches(start: str, part: str, folder: str, files: Budget) -> list[str]:
    if not _GLOB.search(part):
        return [start + _plain(part)]
    try:
        names = os.listdir(os.path.join(folder, start))
    except OSError:
        return []
    files.spend(len(names))
    # What brackets match depends on the locale, and what `?` matches on the encoding.
    loose = re.sub(r"\[.*\]", "*", part, flags=re.DOTALL)
    exact, wide = _for_fnmatch(loose), _for_fnmatch(loose.replace("?", "*"))
    dotted = exact.startswith(".")
    return [
        start + name
        for name in ([*names, ".", ".."] if dotted else names)  # as before bash 5.2
        if (dotted or name[0] != ".") and fnmatchcase(name, exact if name.isascii() else wide)
    ]


def _for_fnmatch(part: str) -> str:
    part = part.replace("[", "[[]")
    for special in "*?[":
        part = part.replace(special.translate(_HIDE), f"[{special}]")
    return _plain(part)

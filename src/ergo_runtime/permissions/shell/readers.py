"""The programs that only read, with the options under which that is so.

An option that isn't here, or is shortened, makes the command an ordinary one. None here names a
file, and each takes a value in the same way in the GNU and BSD programs that have it.
"""

import os
import re
from collections.abc import Callable, Sequence

from . import languages, searches
from .line import PLAIN_SET, Step
from .options import parse
from .reading import Reading, Search
from .words import UNKNOWN, Match

_ENDS = "-# -qv -nc= --lines= --bytes= --quiet"
_SUMS = "-bt --tag"

# Each operand is a file.
_ON_FILES = {
    "cat": "-AbeEnsTtuv --number --show-all",
    "cmp": "-bls --silent",
    "column": "-tx -sc=",
    "comm": "-123i",
    "cut": "-ns -bcdf= --delimiter= --fields= --characters= --complement",
    "df": "-hHikPT",
    "du": "-achkmsx -d= --max-depth= --exclude= --apparent-size",
    "file": "-bi --mime --mime-type --brief",
    "fold": "-bs -w=",
    "head": _ENDS,
    "hexdump": "-Cbcdovx -ns=",
    "ls": "-1AaBbCcdFfGghiklmnopQqRrSstUuvXx --color? --all --almost-all --human-readable"
    " --group-directories-first --time-style= --sort= --full-time",
    "md5sum": _SUMS,
    "nl": "-bnsvw=",
    "od": "-abcdovx -AjNt=",
    "paste": "-s -d=",
    "readlink": "-efmn",
    "realpath": "-emsq",
    "rev": "",
    "sha1sum": _SUMS,
    "sha256sum": _SUMS,
    "sha512sum": _SUMS,
    "shasum": "-bt -a=",
    "sort": "-bcdfghiMnrsuVz -kt= --reverse --unique --numeric-sort --key=",
    "stat": "-L -c= --format= --printf=",
    "strings": "-a -n=",
    "tac": "",
    "tail": _ENDS,
    "tree": "-adfFhiCpsDt -LIP= --dirsfirst --noreport --gitignore --prune --du --charset=",
    "wc": "-clLmw --lines --words --bytes --chars",
}
# A second operand would be written.
_ON_ONE_FILE = {"uniq": "-cdiu -fs= --count", "xxd": "-p -lscg=", "base64": ""}
# No operand is a file.
_ON_TEXT = {
    "basename": "-a -s=",
    "command": "-vV",
    "dirname": "",
    "exit": "",
    "id": "-ugnG",
    "nproc": "",
    "pwd": "-LP",
    "seq": "-w -s=",
    "sleep": "",
    "tr": "-cCds",
    "type": "-aptP",
    "uname": "-amnoprsv",
    "which": "-a",
    "whoami": "",
}
# These read some words in a way of their own: `tree -Po a b` and `xxd -ps a b` write `b`.
_OWN_SYNTAX = {
    "strings": re.compile("@"),
    "tree": re.compile(r"-\w*[LIP]."),
    "xxd": re.compile("-.."),
}
_ON_ANYTHING = ("echo", "printf", "true", "false", ":")
_DIFF = (
    "-abBciNpqrsuwy -CUW= --brief --recursive --color? --unified? --side-by-side"
    " --ignore-all-space --suppress-common-lines --strip-trailing-cr"
)
# Not yarn, pnpm, cargo or go, for which a project can choose the program that answers.
_VERSION = re.compile(
    r"(?:python[\d.]*|node|npm|git|rg|bash|make|gcc|clang|jq) --version"
    r"|python[\d.]* -V|(?:node|npm) -v"
)
_FILE_TESTS = re.compile(r"-[defhLrswx]")
_OTHER_TESTS = re.compile(r"-(?:[nzao]|eq|ne|[lg][te])")


def reading_of(step: Step) -> Reading | None:
    """None if the command may do more than read. `git` is in `git.py`."""
    program, words = step.program, step.arguments[1:]
    matches = [word for word in words if isinstance(word, Match)]
    if program in _ON_ANYTHING:
        return Reading(matches)
    text = " ".join((program, *words))
    if _VERSION.fullmatch(text) or PLAIN_SET.fullmatch(text):
        return Reading()
    if program in _SPECIAL:
        return None if UNKNOWN in text else _SPECIAL[program](words)
    allowed = _ON_FILES.get(program, _ON_ONE_FILE.get(program, _ON_TEXT.get(program)))
    if allowed is None or UNKNOWN in text or not (found := parse(allowed, words)):
        return None
    if program in _ON_TEXT:
        return Reading(matches)
    if program in _ON_ONE_FILE and found.operands and list(words[-1:]) != found.operands:
        return None
    if program in _OWN_SYNTAX and any(map(_OWN_SYNTAX[program].match, words)):
        return None
    # BSD programs take whatever follows the first operand for a file.
    values = [value for values in found.options.values() for value in values if not step.blind]
    values = [value for value in values if os.path.isfile(os.path.join(step.folder, value))]
    return Reading([*(found.operands or ["."]), *values])


def is_reading_program(program: str) -> bool:
    return program in _ON_FILES or program in _ON_ONE_FILE or program in _SPECIAL


def _cd(words: Sequence[str]) -> Reading | None:
    return Reading(words) if len(words) == 1 and not words[0].startswith("-") else None


def _date(words: Sequence[str]) -> Reading | None:
    """Any other operand would set the clock."""
    found = parse("-uR -I? --iso-8601? --utc", words)
    return Reading() if found and all(w.startswith("+") for w in found.operands) else None


def _diff(words: Sequence[str]) -> Reading | None:
    found = parse(_DIFF, words)
    return Reading(found.operands, Search(follows_links=True)) if found else None


def _test(words: Sequence[str]) -> Reading | None:
    operators = [word for word in words if word.startswith("-")]
    if not all(_FILE_TESTS.fullmatch(w) or _OTHER_TESTS.fullmatch(w) for w in operators):
        return None
    return Reading(words if any(map(_FILE_TESTS.fullmatch, operators)) else ())


_SPECIAL: dict[str, Callable[[Sequence[str]], Reading | None]] = {
    **dict.fromkeys(("test", "[", "[["), _test),
    **dict.fromkeys(("grep", "egrep", "fgrep"), searches.grep),
    "awk": languages.awk,
    "cd": _cd,
    "date": _date,
    "diff": _diff,
    "find": searches.find,
    "jq": languages.jq,
    "rg": searches.ripgrep,
    "sed": languages.sed,
}

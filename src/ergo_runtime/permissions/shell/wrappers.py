"""Programs whose job is to run another command."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .limits import Unclear
from .options import parse
from .words import UNKNOWN, Match

# The options that change nothing that matters, and how many operands come before the command.
_PREFIXES = {
    "command": ("", 0),
    "builtin": ("", 0),
    "env": ("", 0),
    "exec": ("", 0),
    "nice": ("-# -n=", 0),
    "nohup": ("", 0),
    "stdbuf": ("-ioe=", 0),
    "time": ("-p", 0),
    "timeout": ("-v -ks= --foreground --preserve-status --signal= --kill-after=", 1),
    "xargs": ("-0rt -dILnP= --null --no-run-if-empty --max-args= --max-procs=", 0),
}
_SHELLS = ("bash", "sh", "dash")
# Another `sh` reads these differently: there, `a &> b c` runs `c`.
_BASH_ONLY = re.compile(r"&>|\$'|\[\[|\{[^ ]*(?:,|\.\.)")


class Wrapped(NamedTuple):
    commands: Sequence[Sequence[str]] = ()
    script: str | None = None
    rest: Sequence[str] = ()
    """What the wrapper does besides, as a command."""


def program_of(name: str) -> str:
    """The system's own folders hold the programs that the bare names stand for."""
    return re.sub(r"^(?:/usr)?/bin/(?!(?:cd|command|builtin|exec|eval|set|exit)$)", "", name)


def unwrap(arguments: Sequence[str]) -> Wrapped | None:
    program, words = program_of(arguments[0]), arguments[1:]
    if program in _SHELLS:
        return _shell(program, words)
    if program == "find":
        return _find(arguments)
    if program in ("eval", "trap", "alias"):
        raise Unclear(f"it uses `{program}`")
    if program not in _PREFIXES or (program == "command" and words[:1] in (["-v"], ["-V"])):
        return None
    allowed, skipped = _PREFIXES[program]
    if (found := parse(allowed, words, in_front=True)) is None:
        raise Unclear(f"`{program}` has an option or a command that is not known")
    if not (command := found.operands[skipped:]):
        return None
    if any(isinstance(word, Match) for word in found.operands[: skipped + 1]):
        raise Unclear("a glob names a program")
    if program == "xargs":
        marks = found.values("-I")
        command = [_unknown_if(word, marks) for word in command] + ([] if marks else [UNKNOWN])
    return Wrapped([command])


def _unknown_if(word: str, marks: Sequence[str]) -> str:
    return UNKNOWN if any(mark in word for mark in marks) else word


def _shell(program: str, words: Sequence[str]) -> Wrapped | None:
    found = parse("-ceuxl -o=", words, in_front=True)
    if not (found and found.has("-c") and found.operands):
        if any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*|.*\x00.*", word) for word in words):
            raise Unclear(f"`{program}` has an option or a script that is not known")
        return None
    script = found.operands[0]
    odd = isinstance(script, Match) or script.startswith("+") or UNKNOWN in script
    if odd or {*found.values("-o")} - {"pipefail"}:
        raise Unclear(f"`{program}` has an option or a script that is not known")
    if program != "bash" and _BASH_ONLY.search(script):
        raise Unclear(f"`{program}` may read its script differently from bash")
    # A login shell first runs the user's profile.
    return Wrapped(script=script, rest=[program, "-l"] if found.has("-l") else ())


def _find(arguments: Sequence[str]) -> Wrapped | None:
    rest: list[str] = []
    commands: list[list[str]] = []
    words = iter(arguments)
    for word in words:
        if word in ("-execdir", "-ok", "-okdir") or UNKNOWN in word:
            raise Unclear("`find` may run a command that is not known")
        if word != "-exec":
            rest.append(word)
            continue
        command: list[str] = []
        for part in words:
            if part == ";" or (part == "+" and command[-1:] == ["{}"]):
                break
            command.append(part)
        # In `-name -exec`, the word is a value and what follows is not a command.
        if not command or command[0].startswith("-") or UNKNOWN in "".join(command):
            raise Unclear("`find` may run a command that is not known")
        commands.append([_unknown_if(part, ["{}"]) for part in command])
        rest.append("-true")
    return Wrapped(commands, rest=rest) if commands else None

"""Every command that a line may run, in each folder where it may run, and what it redirects."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .limits import MAX_COMMANDS, MAX_FILES, MAX_FOLDERS, MAX_NESTING, Budget, Unclear
from .syntax import Command, Redirect, Script, script_of
from .tokens import Token, tokens_of
from .words import PIPE, UNKNOWN, VARIABLE, Match, expand, has_glob, written
from .wrappers import program_of, unwrap

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[.*\])?\+?=", re.ASCII | re.DOTALL)
_HARMLESS_SETTING = re.compile(
    r"(?:LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|CI|NODE_ENV|RUST_BACKTRACE|RUST_LOG"
    r"|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED))=[\w.-]*|(?:GIT_)?PAGER=(?:cat)?"
)
# No program looks at these, and `passEnv` is unlikely to name one.
_OWN_VARIABLE = re.compile(r"(?!npm_|\w*proxy)[a-z][a-z\d_]*|[A-Z]")
_PUBLIC_VARIABLE = re.compile(r"[\d?#$!@*]|PATH|HOME|PWD|USER|SHELL|LANG|TMPDIR|VIRTUAL_ENV")
# After these, a name may stand for another program, or a path for another file.
_ALTERS_THE_SHELL = re.compile(
    r"\.|source|export|declare|typeset|local|readonly|unset|read|getopts"
    r"|shopt|hash|enable|pushd|popd|cd|set"
)
# Bash runs a substitution in an array's subscript, even a quoted one, wherever it takes a name.
_EVALUATES = re.compile(
    r"(?:let|mapfile|readarray|compgen|fc|jobs -x) |printf (?:-|.*%[-+ #'\d.*hlLjtz]*n)"
    r"|(?:declare|typeset|local|readonly|unset|read|wait) .*[\[\x00]|(?:test|\[\[?) (?:.* )?-v "
    r"|\[\[ (?:.* -(?:eq|ne|[lg][te]) |(?!.* \]\]$))",
    re.DOTALL,
)
PLAIN_SET = re.compile(r"set(?: -[eux]+| -[eux]*o pipefail)+")
_NO_FILE = {"<": ("/dev/null", PIPE), ">": ("/dev/null", "/dev/stdout", "/dev/stderr")}

_Folders = frozenset[str]


@dataclass(frozen=True, slots=True)
class Step:
    """A simple command."""

    folder: str
    arguments: Sequence[str] = ()
    """After expansion, from the program on."""
    text: str = ""
    """As written, without quotes."""
    lead: str = ""
    """The assignments and wrappers before it."""
    unusual_environment: bool = False
    fed: bool = False
    """Whether it gets input from the line."""
    globbed: bool = False
    blind: bool = False
    """It is judged by its words: a look at the disk would tell of what its sandbox hides."""

    @property
    def program(self) -> str:
        return program_of(self.arguments[0]) if self.arguments else ""


class Line:
    def __init__(self, text: str, folder: str, home: str, *, blind: bool = False) -> None:
        self.text, self._blind = text, blind
        self.steps: list[Step] = []
        self.wrappers: list[Step] = []
        """Those that do nothing but run some of the steps."""
        self.reads: list[str] = []
        self.writes: list[str] = []
        """The targets of redirections: absolute, unless they hold `UNKNOWN`."""
        self.data: list[str] = []
        """Here-documents, here-strings and the values of variables."""
        self.alters_shell = self.shows_environment = False
        self.doubt = ""
        """Why the rest is incomplete, if it is."""
        self.files = Budget(MAX_FILES, "files")
        self.searched = Budget(MAX_FILES, "files")
        self._commands = Budget(MAX_COMMANDS, "commands")
        self._variables: Mapping[str, str] = {"HOME": home}
        self._depth = 0
        try:
            self._script(script_of(tokens_of(text)), frozenset([folder]), Step(folder, blind=blind))
        except Unclear as doubt:
            self.doubt = str(doubt)

    def _script(self, script: Script, folders: _Folders, outer: Step) -> _Folders:
        """Gives every folder that the shell may be in afterwards."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise Unclear(f"it nests deeper than {MAX_NESTING}")
        passed = failed = _Folders()
        for pipeline in script:
            if not pipeline.after:  # the list before may have run in the background
                folders |= passed | failed
            start = {"&&": passed, "||": failed}.get(pipeline.after, folders)
            if len(start) > MAX_FOLDERS:
                raise Unclear(f"it may be in more than {MAX_FOLDERS} folders")
            first, *others = pipeline.commands
            moved = self._command(first, start, outer)
            for command in others:
                self._command(command, start, replace(outer, fed=True))
            stayed = start | moved if pipeline.negated or first.keyword else start
            moved = start if others else stayed if pipeline.negated else moved
            passed = moved | passed if pipeline.after == "||" else moved
            failed = stayed | failed if pipeline.after == "&&" else stayed
        self._depth -= 1
        return folders | passed | failed

    def _command(self, command: Command, folders: _Folders, outer: Step) -> _Folders:
        """Gives the folders after it has succeeded."""
        self._commands.spend()
        for word in (*command.words, *(redirect.target for redirect in command.redirects)):
            for name in VARIABLE.findall(word.text):
                if not (_OWN_VARIABLE.fullmatch(name) or _PUBLIC_VARIABLE.fullmatch(name)):
                    self.shows_environment = True
            for tokens in word.inner:
                self._script(script_of(tokens), folders, replace(outer, fed=True))
        for redirect in command.redirects:
            outer = replace(outer, fed=True) if redirect.operator[0] == "<" else outer
            for folder in sorted(folders):
                self._redirect(redirect, folder)
        if any(has_glob(word.text) for word in command.words):
            outer = replace(outer, globbed=True)
        if command.keyword:
            return self._compound(command, folders, outer)
        self._commands.spend(len(folders) - 1)
        steps = (replace(outer, folder=folder) for folder in sorted(folders))
        return _Folders().union(*(self._simple(command.words, step) for step in steps))

    def _compound(self, command: Command, folders: _Folders, outer: Step) -> _Folders:
        before, variables = folders, self._variables
        rounds = [variables]
        if command.keyword == "for":
            name, *words = command.words
            if name.text in variables or not _OWN_VARIABLE.fullmatch(name.text):
                raise Unclear(f"a loop sets `{written(name.text)}`")
            values = [v for f in sorted(folders) for word in words for v in self._expand(word, f)]
            self.data += values
            rounds = [{**variables, name.text: value} for value in values or [UNKNOWN]]
        for self._variables in rounds:
            for body in command.bodies:
                folders = self._script(body, folders, outer)
        self._variables = variables
        if folders != before and command.keyword in ("for", "while", "until"):
            raise Unclear("a loop changes the folder")
        return before if command.keyword == "(" else folders

    def _expand(self, word: Token, folder: str) -> list[str]:
        files = None if self._blind else self.files
        arguments = expand(word.text, folder, {**self._variables, "PWD": folder}, files)
        self.files.spend(max(0, len(arguments) - 1))
        return arguments

    def _redirect(self, redirect: Redirect, folder: str) -> None:
        operator, target = redirect.operator, written(redirect.target.text)
        # Through /dev/stdout, a file that was opened for reading could be written.
        if operator[0] == "<" and (redirect.descriptor not in ("", "0") or operator == "<&"):
            raise Unclear("a redirection is unusual")
        if operator.startswith("<<"):
            self.data.append(target)
        elif operator == ">&":
            if target not in ("1", "2", "-"):
                raise Unclear("a redirection is unusual")
        else:
            way = "<" if operator == "<" else ">"
            for path in self._expand(redirect.target, folder):
                if path not in _NO_FILE[way]:
                    paths = self.reads if way == "<" else self.writes
                    paths.append(UNKNOWN if UNKNOWN in path else os.path.join(folder, path))

    def _simple(self, words: list[Token], step: Step) -> _Folders:
        count = next((i for i, w in enumerate(words) if not _ASSIGNMENT.match(w.text)), len(words))
        settings, texts = (
            [written(w.text) for w in part] for part in (words[:count], words[count:])
        )
        self.data += settings
        for found in filter(None, map(_ASSIGNMENT.match, settings)):
            if found[2] or found[1] in self._variables:
                raise Unclear(f"it sets `{found[1]}`")
            if not (texts or _OWN_VARIABLE.fullmatch(found[1])):
                self.alters_shell = True
                self.steps.append(replace(step, lead=found.string, unusual_environment=True))
        if not texts:
            return frozenset([step.folder])
        arguments = [each for word in words[count:] for each in self._expand(word, step.folder)]
        if arguments[:1] != texts[:1] and not texts[0].startswith("~/"):
            raise Unclear("a program's name comes from an expansion")
        step = replace(_led_by(step, settings), arguments=arguments, text=" ".join(texts))
        if (
            arguments[0] == "cd"
            and len(arguments) == 2
            and re.fullmatch("[^-\0][^\0]*", arguments[1])
        ):
            self.steps.append(step)
            return _destinations(step, arguments[1])
        self._run(step, 0)
        return frozenset([step.folder])

    def _run(self, step: Step, depth: int) -> None:
        name = step.arguments[0]
        if (
            re.search(r"[\s\x00=*?]|\[.*\]|^[-!{]?$", name)
            or isinstance(name, Match)
            or depth > MAX_NESTING
        ):
            raise Unclear("a program's name is unusual, or comes from an expansion")
        formats = step.arguments[1:2] if name == "printf" else ()
        if any(UNKNOWN in word or isinstance(word, Match) for word in formats) or _EVALUATES.match(
            " ".join((step.program, *step.arguments[1:]))
        ):
            raise Unclear(f"`{name}` may evaluate or assign its arguments")
        if not (wrapped := unwrap(step.arguments)):
            if _ALTERS_THE_SHELL.fullmatch(name) and not PLAIN_SET.fullmatch(step.text):
                self.alters_shell = True
            self.steps.append(step)
            return
        self.wrappers.append(step)
        if wrapped.rest:
            self.steps.append(replace(step, arguments=wrapped.rest, text=" ".join(wrapped.rest)))
        if wrapped.script is not None:
            variables, self._variables = self._variables, {"HOME": self._variables["HOME"]}
            script = script_of(tokens_of(wrapped.script))
            self._script(script, frozenset([step.folder]), replace(step, lead=""))
            self._variables = variables
        for command in wrapped.commands:
            count = 0
            while step.program in ("env", "time") and _ASSIGNMENT.match(command[count]):
                if (count := count + 1) == len(command):
                    raise Unclear(f"`{step.program}` is given no command")
            inner, text = command[count:], " ".join(command[count:])
            wrapper = " ".join(step.arguments).partition(" " + " ".join(command[:2]))[0]
            led = _led_by(replace(step, lead=f"{step.lead} {wrapper}".strip()), command[:count])
            self._run(replace(led, arguments=inner, text=text), depth + 1)


def _led_by(step: Step, settings: Sequence[str]) -> Step:
    unusual = step.unusual_environment or not all(map(_HARMLESS_SETTING.fullmatch, settings))
    return replace(step, lead=" ".join((step.lead, *settings)).strip(), unusual_environment=unusual)


def _destinations(step: Step, target: str) -> _Folders:
    """`cd` takes `..` by the letter first, and through links if that fails."""
    path = os.path.join(step.folder, target)
    if step.blind:
        return frozenset([os.path.normpath(path)])
    logical, physical = os.path.normpath(path), os.path.realpath(path)
    return frozenset([logical] if os.path.realpath(logical) == physical else [logical, physical])

"""A line held against the rules: what is denied, and what still needs somebody's consent."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from ...text import excerpt, printable
from ...tools.processes import is_from, programs_called
from ..policy import TIERS, Tier
from ..rules import Rule
from ..workspace import Access, Workspace
from .descent import descend
from .git import git_reading
from .hazards import hazard_of
from .limits import Unclear
from .line import Line, Step
from .matching import allows, denies, is_the_line, may_become
from .readers import is_reading_program, reading_of
from .reading import Reading, Search
from .repository import Git
from .words import PIPE, UNKNOWN

_NO_FILES = ("-", "/dev/null", PIPE)
_SEARCH_ADVICE = ", which the grep tool would leave out"


class Need(NamedTuple):
    """A part of the line that no rule permits."""

    reason: str
    step: Step | None = None
    path: str | None = None
    """The command, or the written path, that a new rule could permit."""


class Rules(NamedTuple):
    allow: Sequence[str]
    scope: Sequence[str]
    deny: Sequence[Rule]
    """Those for the tool's commands."""
    access: Callable[[str, bool], Access]
    """Takes an absolute path, and whether it is written."""
    is_hidden: Callable[[str], bool]


class Review:
    def __init__(
        self,
        line: Line,
        workspace: Workspace,
        rules: Rules,
        env: Mapping[str, str],
        *,
        is_ours: bool,
    ) -> None:
        """Only with our own `bash` is it known where a line runs, and what its names stand for."""
        self.tier: Tier = "read_only"
        self.reason = "it only reads"
        self.denial = _denial(line, rules)
        self.needs: list[Need] = []
        self.hazard = ""
        """Why the sandbox is not the place for it."""
        self._line, self._workspace, self._rules, self._is_ours = line, workspace, rules, is_ours
        self._accesses: dict[tuple[str, bool], Access] = {}
        self._env, self._changes_things = env, False
        if self.denial:
            return
        doubt = line.doubt or ("" if is_ours or line.steps else "it has no command")
        try:
            self._redirections()
            for step in line.steps:
                self._step(step)
        except Unclear as unclear:
            doubt = str(unclear)
        if doubt:
            self.reason = self.hazard = printable(f"it can't be analysed: {doubt}")
            self.tier, self.needs = "irreversible", [Need(self.reason)]
        elif any(is_the_line(pattern, line) for pattern in rules.allow):
            self.needs = []

    @cached_property
    def _git(self) -> Git:
        return Git(self._env, self._workspace.root)

    @cached_property
    def _impostor(self) -> str:
        """A program that the workspace supplies, as an active virtual environment can."""
        workspace, wrappers = self._workspace, self._line.wrappers
        for step in (*self._line.steps, *wrappers):
            path = next(programs_called(step.program, self._env, step.folder), None)
            if path and is_from(workspace.root, path) and (step in wrappers or self._reading(step)):
                return step.program
        return ""

    def _raise(self, tier: Tier, reason: str) -> None:
        if TIERS.index(tier) > TIERS.index(self.tier):
            self.tier, self.reason = tier, reason

    def _access(self, path: str, writing: bool = False) -> Access:
        if (path, writing) not in self._accesses:
            self._accesses[path, writing] = self._rules.access(path, writing)
        return self._accesses[path, writing]

    def _about(self, path: str, access: Access) -> str:
        shown = self._workspace.shorten(os.path.normpath(path))
        return f"{access.denial or access.risk or 'it writes a file'} ({_shown(shown)})"

    def _redirections(self) -> None:
        for writing, paths in ((False, self._line.reads), (True, self._line.writes)):
            for path in paths:
                access = Access() if UNKNOWN in path else self._access(path, writing)
                reason = self._about(path, access)
                self.denial = self.denial or (access.denial and reason)
                unsure = UNKNOWN in path or self._line.alters_shell or not self._is_ours
                if unsure and not access.risk:
                    reason = "it redirects to or from a file that can't be told"
                if not (writing or unsure or access.risk):
                    continue
                self._raise("irreversible" if writing or unsure else "external", reason)
                self.hazard = self.hazard or (access.risk and reason)
                if unsure or not access.permitted:
                    offered = writing and not (unsure or access.risk)
                    self.needs.append(Need(reason, path=path if offered else None))

    def _step(self, step: Step) -> None:
        name = f"`{_shown(step.text or step.lead)}`"
        patterns = [pattern for pattern in self._rules.allow if allows(pattern, step)]
        unsure = [rule.text for rule in self._rules.deny if may_become(rule.pattern or "", step)]
        patterns = [] if unsure else patterns
        reading = self._reading(step) if self._is_ours else None
        objection = self._objection(step, reading, name)
        if objection:
            self._changes_things = True
            self._raise("irreversible", objection)
            if hazard := f"may break the rule '{unsure[0]}'" if unsure else hazard_of(step):
                self.hazard = self.hazard or f"{name} {hazard}"
            if not patterns:
                self.needs.append(Need(objection, step=step))
        if not self._is_ours:
            return
        exact = any("*" not in pattern for pattern in patterns)
        for path, access, by_search in self._read(step, reading) if reading else self._named(step):
            reason = self._about(path, access)
            if access.denial and (reading or is_reading_program(step.program)):
                self.denial = self.denial or reason
                return
            # Nearly every search of a whole project meets a secret file, which the sandbox hides.
            if by_search and access.is_secret:
                reason += _SEARCH_ADVICE
            else:
                self.hazard = self.hazard or reason
            self._raise("external", reason)
            guarded = access.denial or access.is_secret
            if not (access.permitted or exact or (patterns and not guarded)):
                self.needs.append(Need(reason, step=None if guarded else step))

    def _reading(self, step: Step) -> Reading | None:
        reading = reading_of(step)
        if reading is None and step.program == "git" and not step.blind:
            return git_reading(step, self._git)
        return reading

    def _objection(self, step: Step, reading: Reading | None, name: str) -> str:
        if step.unusual_environment:
            return f"a variable in `{_shown(step.lead or step.text)}` may change what runs"
        if reading is None:
            return f"{name} is not known to only read"
        if self._line.alters_shell:
            return f"the line changes the shell, so {name} may do more than read"
        if self._impostor:
            return f"the workspace has a `{_shown(self._impostor)}` of its own on PATH"
        if self._line.shows_environment:
            return "it uses a variable that may hold a secret"
        if reading.from_git and self._changes_things:
            return f"an earlier command may change what {name} shows"
        if step.globbed and self._line.writes:
            return f"a file that the line makes may become an argument of {name}"
        return reading.objection

    def _read(self, step: Step, reading: Reading) -> Iterator[tuple[str, Access, bool]]:
        """The paths that aren't plainly fit to be read."""
        for given in reading.paths:
            if given in _NO_FILES:
                continue
            self._line.files.spend()
            path = os.path.join(step.folder, given)
            if (access := self._access(path)).denial or access.risk:
                yield path, access, False
            if reading.search and not step.blind and os.path.isdir(path) and not access.denial:
                yield from self._searched(os.path.realpath(path), reading.search)

    def _searched(self, folder: str, search: Search) -> Iterator[tuple[str, Access, bool]]:
        try:
            for file, is_link in descend(folder, search, self._line.searched):
                if not (is_link or self._rules.is_hidden(file)):
                    continue
                if (access := self._access(file)).denial or access.risk:
                    yield file, access, True
        except Unclear as unclear:  # the line is understood, so the sandbox may still have it
            self._raise("external", reason := f"its search can't be checked: {unclear}")
            self.needs.append(Need(reason))

    def _named(self, step: Step) -> Iterator[tuple[str, Access, bool]]:
        """For any other command: the arguments that look like paths which need care."""
        for word in () if step.blind else dict.fromkeys(step.arguments[1:]):
            for given in {
                word,
                word.partition("=")[2],
                word.partition("@")[2],
                word.partition(":")[2],
            }:
                if not given or given in _NO_FILES or UNKNOWN in given or len(given) > 1024:
                    continue
                path = os.path.join(step.folder, given)
                parent = os.path.dirname(os.path.normpath(path))
                exists = os.path.lexists(path)
                if not (exists or (parent != "/" and os.path.isdir(parent))):
                    continue
                self._line.files.spend()
                if exists and ((access := self._access(path)).denial or access.risk):
                    # A bare word may match a folder by chance, as in `npm test`.
                    if access.denial and os.path.isdir(path) and _may_be_chance(step, given):
                        access = Access(risk=access.denial)
                    yield path, access._replace(risk=access.risk.replace("reads", "names")), False
                elif not self.hazard and not re.search(r"\s", given):
                    access = self._access(path, True)
                    if access.denial or (access.risk and not access.is_program):
                        self.hazard = (
                            f"it names a path that the sandbox can't write ({_shown(given)})"
                        )


def _may_be_chance(step: Step, word: str) -> bool:
    return word.isalpha() and not is_reading_program(step.program)


def _denial(line: Line, rules: Rules) -> str:
    for rule in rules.deny:
        if denies(rule.pattern or "", line):
            return f"the rule '{rule.text}' denies it"
    if not rules.scope or _in_scope(line, rules):
        return ""
    return f"this agent may only run, without redirection: {', '.join(rules.scope)}"


def _in_scope(line: Line, rules: Rules) -> bool:
    """A command that only reads is no exception: the scope may be all that the agent can see."""
    if line.doubt or any(may_become(r.pattern or "", s) for r in rules.deny for s in line.steps):
        return False
    if any(is_the_line(pattern, line) for pattern in rules.scope):
        return True
    fit = all(any(allows(pattern, step) for pattern in rules.scope) for step in line.steps)
    return fit and not (line.reads or line.writes or line.shows_environment)


def _shown(text: str) -> str:
    return printable(" ".join(excerpt(text, 80).replace(UNKNOWN, "…").split()))

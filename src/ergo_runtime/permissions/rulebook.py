"""One agent's rules and scopes, as they bear on tools and paths. `shell/` matches commands."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from ..resources.profile import Profile
from ..tools.builtin import builtin
from ..tools.contract import Tool
from .policy import Policy
from .rules import PathPattern, Rule, from_home, parse_rule, relative_to
from .workspace import Access, Workspace

if TYPE_CHECKING:
    from .programs import Programs

_WRITES_A_PROGRAM = "it writes to code that may run outside the sandbox with nobody asked"
_WRITES_A_LINK = "it writes to a file whose hard links lead outside the workspace, or need care"


class Rulebook:
    """Its `paths` are the names of one file, the resolved one first. A reason is empty for "no"."""

    def __init__(
        self, policy: Policy, workspace: Workspace, profile: Profile, env: Mapping[str, str]
    ) -> None:
        self.allow = [parse_rule(rule) for rule in policy.allow]
        self.deny = [parse_rule(rule) for rule in (*policy.deny, *profile.denials)]
        self.scopes = {tool: p for tool, p in profile.grants.items() if "*" not in p}
        self._workspace, self._env = workspace, env
        self._patterns: dict[tuple[str, bool], PathPattern] = {}

    @cached_property
    def programs(self) -> "Programs":
        from .programs import Programs

        return Programs(self._workspace.root, self._env)

    def access(self, is_own_output: Callable[[str], bool], given: str, writing: bool) -> Access:
        tool, workspace = builtin("write" if writing else "read"), self._workspace
        if workspace.inside_only and not workspace.reaches(given, writing=writing):
            # What is there goes unseen, here as in the sandbox.
            return Access(risk=f"it {'writes' if writing else 'reads'} outside the workspace")
        paths = self.names(given)
        risk = self.risk(tool, paths)
        if risk and not writing and is_own_output(paths[0]):
            risk = ""
        if beyond := self.beyond_scope(tool, paths):
            risk = risk or beyond
        is_secret = bool(risk) and any(map(self._workspace.is_secret, paths))
        is_program = risk in (_WRITES_A_PROGRAM, _WRITES_A_LINK)
        permitted = not beyond and self.is_allowed(tool, paths)
        return Access(self.denial(tool, paths), risk, is_secret, permitted, is_program)

    def names(self, given: str) -> tuple[str, str]:
        """A link has two names, and either may be the one that matters."""
        return self._workspace.resolve(given), os.path.normpath(self._workspace.spell(given))

    def risk(self, tool: Tool, paths: tuple[str, ...]) -> str:
        workspace = self._workspace
        verb = "writes" if tool.writes else "reads"
        if any(map(workspace.is_secret, paths)):
            return f"it {verb} a secret file"
        if tool.writes and any(map(workspace.is_configuration, paths)):
            return "it writes to git's or an agent's configuration"
        if tool.writes and self.programs.holds(paths[0]):
            return _WRITES_A_PROGRAM
        if tool.writes and self._reaches_further(paths[0]):
            return _WRITES_A_LINK
        if workspace.holds(paths[0]) or (not tool.writes and workspace.in_skill(paths[0])):
            return ""
        return f"it {verb} outside the workspace"

    def _reaches_further(self, path: str) -> bool:
        """A file with hard links is written in place, and so under all its names."""
        from .paths import hard_links

        space, write = self._workspace, builtin("write")
        names = hard_links(path, space.root) if space.holds(path) else []
        guards = (space.is_secret, space.is_configuration, self.programs.would_run)
        return names is None or any(
            self.denial(write, (name,)) or any(guard(name) for guard in guards)
            for name in names
            if name != path
        )

    def denial(self, tool: Tool, paths: tuple[str, ...]) -> str:
        for rule in self.deny:
            if self._denies(rule, tool, paths):
                return f"the rule '{rule.text}' denies it"
        return ""

    def _denies(self, rule: Rule, tool: Tool, paths: tuple[str, ...]) -> bool:
        if rule.names_any_of(tool):
            if tool.runs and rule.pattern:
                return False
        # A file that may not be read may not be changed either: the diff would show it.
        elif not (
            (rule.tool == "read" and (tool.reads or (tool.writes and rule.pattern)))
            or (rule.tool in ("write", "edit") and tool.writes)
        ):
            return False
        if rule.pattern and paths:
            return any(map(self._pattern(rule.pattern, denying=True).matches, paths))
        return True  # also if the tool has nothing to match a pattern with, so as to fail closed

    def beyond_scope(self, tool: Tool, paths: tuple[str, ...]) -> str:
        scope = None if tool.runs else self.scopes.get(tool.name)
        if not scope or any(self._fits(pattern, paths) for pattern in scope):
            return ""
        return f"this agent has {tool.name} only for: {', '.join(scope)}"

    def is_allowed(self, tool: Tool, paths: tuple[str, ...]) -> bool:
        return any(self._allows(rule, tool, paths) for rule in self.allow)

    def _allows(self, rule: Rule, tool: Tool, paths: tuple[str, ...]) -> bool:
        # `read` and `write` also speak for the other file tools, but for none that does more.
        if not (
            any(map(rule.names, (tool.name, *tool.aliases)))
            or (rule.tool == "read" and tool.reads and tool.tier == "read_only")
            or (rule.tool == "write" and tool.writes and tool.tier == "reversible")
        ):
            return False
        if rule.pattern is None:
            return not (paths and self.risk(tool, paths))
        if tool.origin:
            return rule.pattern == tool.origin
        if tool.runs or not self._fits(rule.pattern, paths):
            return False
        # A wildcard never sweeps in a secret or configuration: the rule has to spell it out.
        workspace, literal = self._workspace, self._pattern(rule.pattern, denying=False).literal
        named = os.path.normpath(workspace.spell(literal))
        guards = [workspace.is_secret]
        if tool.writes:
            guards += [workspace.is_configuration, self.programs.holds, self._reaches_further]
        return not any(any(map(guard, paths)) and not guard(named) for guard in guards)

    def _fits(self, pattern: str, paths: tuple[str, ...]) -> bool:
        return bool(paths) and self._pattern(pattern, denying=False).matches(paths[0])

    def _pattern(self, text: str, *, denying: bool) -> PathPattern:
        if (text, denying) not in self._patterns:
            root, spelt = self._workspace.root, from_home(text, self._workspace.home)
            self._patterns[text, denying] = PathPattern(spelt, root, denying=denying)
        return self._patterns[text, denying]

    def offer_for(self, tool: Tool, given: str) -> str | None:
        """A folder in the workspace; elsewhere only the path itself, and only for reading."""
        workspace, paths = self._workspace, self.names(given)
        if any(map(workspace.is_secret, paths)) or (tool.writes and self.risk(tool, paths)):
            return None
        path = workspace.shorten(paths[0])
        home = workspace.resolve("~")
        if re.search(r"[][*?\\]|^[~\s]|\s$", path) or relative_to(home, path) is not None:
            return None
        folder = os.path.dirname(path) if workspace.holds(paths[0]) else ""
        return f"{tool.name}({folder}/**)" if folder else f"{tool.name}({path})"

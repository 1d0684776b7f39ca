"""The one function that says whether a tool call runs, asks or is denied."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..resources.profile import Profile
from ..text import well_formed
from ..tools.contract import Tool
from .policy import ACTIONS, TIERS, Action, Policy, Tier
from .rules import PathPattern, Rule, holds_the_command, is_the_command, parse_rule
from .workspace import Workspace

_STRICTNESS: tuple[Action, ...] = ("run", "ask", "deny")
_REASONS: dict[Tier, str] = {
    "read_only": "it only reads",
    "reversible": "it changes the workspace",
    "external": "it reaches outside this machine or workspace",
    "irreversible": "it may do something that can't be undone",
}


class Verdict(NamedTuple):
    action: Action
    tier: Tier
    reason: str
    target: str | None = None
    """The resolved path that the call reads or writes."""
    confined: bool = False
    """The built-in `bash` must run the call in the sandbox, after a snapshot."""


class Gate:
    """The run's policy, and within it the limits on the tools that one agent has in part."""

    def __init__(
        self,
        policy: Policy,
        workspace: Workspace,
        profile: Profile,
        can_confine: Callable[[], bool] = lambda: False,
    ) -> None:
        self._can_confine = can_confine
        self._mode = policy.mode
        self._allow = [parse_rule(rule) for rule in policy.allow]
        self._deny = [parse_rule(rule) for rule in (*policy.deny, *profile.denials)]
        self._scopes = {tool: p for tool, p in profile.grants.items() if "*" not in p}
        self._workspace = workspace
        self._patterns: dict[tuple[str, bool], PathPattern] = {}

    def judge(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        is_own_output: Callable[[str], bool] = lambda _: False,
    ) -> Verdict:
        """A call with several paths gets the strictest of their verdicts."""
        if not (parameter := tool.writes or tool.reads):
            return self._judge(tool, arguments, None, is_own_output)
        value = arguments[parameter] or "."
        paths = value if isinstance(value, (list, tuple, set)) else [value]
        verdicts = [self._judge(tool, arguments, str(path), is_own_output) for path in paths]
        strictest = max(verdicts, key=lambda v: (_STRICTNESS.index(v.action), TIERS.index(v.tier)))
        return strictest._replace(target="\n".join(well_formed(v.target or "") for v in verdicts))

    def _judge(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        given: str | None,
        is_own_output: Callable[[str], bool],
    ) -> Verdict:
        tier, reason, target = tool.tier, _REASONS[tool.tier], None
        paths: tuple[str, ...] = ()
        if given is not None:
            target = self._workspace.resolve(given)
            # A link has two names, and either may be the one that matters.
            paths = (target, os.path.normpath(self._workspace.spell(given)))
            if (risk := self._risk(tool, paths)) and (tool.writes or not is_own_output(target)):
                raised: Tier = "irreversible" if tool.writes else "external"
                tier, reason = max(tier, raised, key=TIERS.index), risk
        for rule in self._deny:
            if self._denies(rule, tool, arguments, paths):
                return Verdict("deny", tier, f"the rule '{rule.text}' denies it", target)
        scope = self._scopes.get(tool.name)
        if scope and not any(self._fits(pattern, tool, arguments, paths) for pattern in scope):
            reason = f"this agent has {tool.name} only for: {', '.join(scope)}"
            return Verdict("deny", tier, reason, target)
        action = ACTIONS[self._mode][TIERS.index(tier)]
        if action == "deny":
            reason = f"{self._mode} mode only reads, and {reason}"
        elif action == "ask" and any(self._allows(r, tool, arguments, paths) for r in self._allow):
            action = "run"
        return Verdict(action, tier, reason, target)

    def may_visit(self, tool: Tool, path: str) -> bool:
        """Whether a search that was let into a folder may show this resolved file below it."""
        if any(self._denies(rule, tool, {}, (path,)) for rule in self._deny):
            return False
        return not self._workspace.is_secret(path)

    def standing_rules(self, tool: Tool, arguments: Mapping[str, Any]) -> tuple[str, ...]:
        """The narrowest allow rules that let calls like this one run; none if none is safe."""
        return ()

    def hidden_from_commands(self, path: str) -> bool:
        """Whether this resolved path is secret, or denied for reading."""
        return self._workspace.is_secret(path) or self._path_denied(path, ("read",))

    def locked_for_commands(self, path: str) -> bool:
        """Whether this resolved path is configuration, or denied for writing."""
        return self._workspace.is_configuration(path) or self._path_denied(path, ("write", "edit"))

    def _path_denied(self, path: str, tools: tuple[str, ...]) -> bool:
        return any(
            rule.pattern is None or self._pattern(rule.pattern, denying=True).matches(path)
            for rule in self._deny
            if rule.tool in tools
        )

    def _risk(self, tool: Tool, paths: tuple[str, ...]) -> str | None:
        workspace = self._workspace
        verb = "writes" if tool.writes else "reads"
        if any(map(workspace.is_secret, paths)):
            return f"it {verb} a secret file"
        if tool.writes and any(map(workspace.is_configuration, paths)):
            return "it writes to git's or an agent's configuration"
        if workspace.holds(paths[0]) or (not tool.writes and workspace.in_skill(paths[0])):
            return None
        return f"it {verb} outside the workspace"

    def _denies(
        self, rule: Rule, tool: Tool, arguments: Mapping[str, Any], paths: tuple[str, ...]
    ) -> bool:
        # A file that may not be read may not be changed either: the diff would show it.
        if not (
            rule.names(tool.name)
            or (rule.tool == "read" and (tool.reads or (tool.writes and rule.pattern)))
            or (rule.tool in ("write", "edit") and tool.writes)
        ):
            return False
        if rule.pattern is None:
            return True
        if tool.runs:
            return holds_the_command(rule.pattern, arguments[tool.runs])
        if paths:
            return any(map(self._pattern(rule.pattern, denying=True).matches, paths))
        return True  # the tool has nothing to match a pattern with, so fail closed

    def _allows(
        self, rule: Rule, tool: Tool, arguments: Mapping[str, Any], paths: tuple[str, ...]
    ) -> bool:
        # `read` and `write` also speak for the other file tools, but for none that does more.
        if not (
            rule.names(tool.name)
            or (rule.tool == "read" and tool.reads and tool.tier == "read_only")
            or (rule.tool == "write" and tool.writes and tool.tier == "reversible")
        ):
            return False
        if rule.pattern is None:
            return not (paths and self._risk(tool, paths))
        if paths:
            # A wildcard never sweeps in a secret or configuration: the rule has to spell it out.
            workspace, literal = self._workspace, self._pattern(rule.pattern, denying=False).literal
            named = os.path.normpath(workspace.spell(literal))
            guards = [workspace.is_secret, *([workspace.is_configuration] if tool.writes else [])]
            if any(any(map(guard, paths)) and not guard(named) for guard in guards):
                return False
        return self._fits(rule.pattern, tool, arguments, paths)

    def _fits(
        self, pattern: str, tool: Tool, arguments: Mapping[str, Any], paths: tuple[str, ...]
    ) -> bool:
        if tool.runs:
            return is_the_command(pattern, arguments[tool.runs])
        return bool(paths) and self._pattern(pattern, denying=False).matches(paths[0])

    def _pattern(self, text: str, *, denying: bool) -> PathPattern:
        if (text, denying) not in self._patterns:
            self._patterns[text, denying] = PathPattern(text, self._workspace.root, denying=denying)
        return self._patterns[text, denying]

"""The one function that says whether a tool call runs, asks or is denied."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import InputError
from ..resources.profile import Profile
from ..text import well_formed
from ..tools.builtin import builtin
from ..tools.contract import Tool
from ..tools.environment import child_environment
from .policy import ACTIONS, TIERS, Action, Policy, Tier
from .rulebook import Rulebook
from .workspace import OUTSIDE, Workspace

if TYPE_CHECKING:
    from .shell.review import Need, Review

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
    """The resolved path that the call reads or writes, or else the tool's `origin`."""
    confined: bool = False
    """The built-in `bash` must run the call in the sandbox, after a snapshot."""
    needs: Sequence["Need"] = ()
    """The parts of a shell line that no rule permits."""


class Gate:
    """The run's policy, and within it the limits on the tools that one agent has in part."""

    def __init__(
        self,
        policy: Policy,
        workspace: Workspace,
        profile: Profile,
        can_confine: Callable[[], bool] = lambda: False,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """`env` is the one that the run's commands get."""
        self._env = child_environment(os.environ, ()) if env is None else env
        self._policy, self._profile, self._can_confine = policy, profile, can_confine
        self._mode = policy.mode
        self._workspace, self._rules = workspace, Rulebook(policy, workspace, profile, self._env)

    def judge(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        is_own_output: Callable[[str], bool] = lambda _: False,
    ) -> Verdict:
        """A call with several paths gets the strictest of their verdicts.

        For a shell line this blocks, as it may ask git or walk a folder.
        """
        if self._workspace.inside_only and (way := self._way_out(tool, arguments, is_own_output)):
            return Verdict("deny", tool.tier, way)
        judge = partial(self._judge_line, arguments=arguments) if tool.runs else self._judge
        if not (paths := _paths_in(tool, arguments)):
            return judge(tool, None, is_own_output)
        verdicts = [judge(tool, path, is_own_output) for path in paths]
        if tool.writes:  # what it reads as well is judged as any other read
            sources = (path for path, writing in tool.paths_in(arguments) if not writing)
            verdicts += [self._judge(builtin("read"), path, is_own_output) for path in sources]
        strictest = max(verdicts, key=lambda v: (_STRICTNESS.index(v.action), TIERS.index(v.tier)))
        return strictest._replace(target="\n".join(well_formed(v.target or "") for v in verdicts))

    def _way_out(
        self, tool: Tool, arguments: Mapping[str, Any], is_own_output: Callable[[str], bool]
    ) -> str:
        from .paths import hard_links

        workspace = self._workspace
        if tool.runs and not _is_ours(tool):
            return "it runs commands outside the sandbox, which this run may never leave"
        for given, writing in tool.paths_in(arguments):
            is_output = not writing and is_own_output(workspace.spell(given))
            if not (is_output or workspace.reaches(given, writing=writing)):
                return OUTSIDE
            if writing and hard_links(workspace.resolve(given), workspace.root) is None:
                return OUTSIDE
        return ""

    def may_visit(self, tool: Tool, path: str) -> bool:
        """Whether a search that was let into a folder may show this resolved file below it."""
        space = self._workspace
        if space.inside_only and not (space.holds(path) or space.in_skill(path)):
            return False
        return not self._is_held_back(tool, path)

    def _is_held_back(self, tool: Tool, path: str) -> bool:
        return bool(self._rules.denial(tool, (path,))) or self._workspace.is_secret(path)

    def hidden_from_commands(self, path: str) -> bool:
        """Whether this resolved path is secret, or denied for reading."""
        return self._is_held_back(builtin("read"), path)

    def locked_for_commands(self, path: str) -> bool:
        """Whether this resolved path is configuration, a new module, or denied for writing."""
        return (
            bool(self._rules.denial(builtin("write"), (path,)))
            or self._workspace.is_configuration(path)
            or self._rules.programs.is_new_module(path)
        )

    def standing_rules(
        self, tool: Tool, arguments: Mapping[str, Any], verdict: Verdict
    ) -> tuple[str, ...]:
        """The narrowest allow rules that let calls like this one run; none if none is safe."""
        if verdict.action != "ask":
            return ()
        if tool.runs:
            from .shell.standing import pattern_for

            needs = verdict.needs
            if not all(need.step or need.path for need in needs):
                return ()
            patterns = [need.step and pattern_for(need.step) for need in needs]
            offers = [
                self._rules.offer_for(builtin("write"), need.path)
                if need.path
                else f"{tool.name}({p})"
                for need, p in zip(needs, patterns, strict=True)
                if need.path or p
            ]
        else:
            paths = _paths_in(tool, arguments)
            asked = [p for p in paths if self._judge(tool, p, lambda _: False).action == "ask"]
            whole = f"{tool.name}({tool.origin})" if tool.origin else tool.name
            offers = [self._rules.offer_for(tool, path) for path in asked] if paths else [whole]
        rules = tuple(dict.fromkeys(filter(None, offers)))
        try:
            policy = Policy(self._mode, (*self._policy.allow, *rules), self._policy.deny)
        except InputError:  # a name that a rule can't spell
            return ()
        trial = Gate(policy, self._workspace, self._profile, env=self._env)
        return rules if trial.judge(tool, arguments).action == "run" else ()

    def _judge(
        self, tool: Tool, given: str | None, is_own_output: Callable[[str], bool]
    ) -> Verdict:
        """By the tool's tier and one of its paths. The patterns for commands are left out."""
        tier, reason = tool.tier, _REASONS[tool.tier]
        paths = () if given is None else self._rules.names(given)
        target = paths[0] if paths else tool.origin
        risk = self._rules.risk(tool, paths) if paths else ""
        if target and risk and (tool.writes or not is_own_output(target)):
            raised: Tier = "irreversible" if tool.writes else "external"
            tier, reason = max(tier, raised, key=TIERS.index), risk
        if denial := self._rules.denial(tool, paths) or self._rules.beyond_scope(tool, paths):
            return Verdict("deny", tier, denial, target)
        return self._by_mode(tier, reason, lambda: self._rules.is_allowed(tool, paths), target)

    def _by_mode(
        self, tier: Tier, reason: str, is_allowed: Callable[[], bool], target: str | None
    ) -> Verdict:
        action = ACTIONS[self._mode][TIERS.index(tier)]
        if action == "deny":
            reason = f"{self._mode} mode only reads, and {reason}"
        elif action == "ask" and is_allowed():
            action = "run"
        return Verdict(action, tier, reason, target)

    def _judge_line(
        self,
        tool: Tool,
        given: str | None,
        is_own_output: Callable[[str], bool],
        arguments: Mapping[str, Any],
    ) -> Verdict:
        whole = self._judge(tool, given, is_own_output)
        if whole.action == "deny" and (not _is_ours(tool) or self._rules.denial(tool, ())):
            return whole
        review = self._review(tool, arguments, is_own_output)
        if review.denial:
            return whole._replace(action="deny", reason=review.denial)
        if not _is_ours(tool):
            whole = whole._replace(needs=review.needs)
            risky = given is not None and self._rules.risk(tool, self._rules.names(given))
            return whole if review.needs or risky else whole._replace(action="run")
        reason = review.needs[0].reason if review.needs else review.reason
        verdict = self._by_mode(review.tier, reason, lambda: not review.needs, None)
        verdict = verdict._replace(needs=review.needs)
        if verdict.action == "ask" and whole.action == "run":
            verdict = verdict._replace(action="run")
        return self._confine(verdict, review.hazard, bool(arguments.get("unconfined")))

    def _confine(self, verdict: Verdict, hazard: str, unconfined: bool) -> Verdict:
        if verdict.action == "ask" and self._mode == "acceptEdits":
            if hazard or unconfined:
                verdict = verdict._replace(reason=hazard or "it asks to run outside the sandbox")
            elif self._can_confine():
                return Verdict("run", "reversible", "it runs in the sandbox", confined=True)
        if verdict.action == "deny" or not (
            self._policy.confine_all or self._workspace.inside_only
        ):
            return verdict
        if not unconfined and self._can_confine():
            return verdict._replace(confined=True)
        obstacle = "this one asks to run outside it" if unconfined else "there is none here"
        reason = f"the settings confine every command to a sandbox, and {obstacle}"
        return verdict._replace(action="deny", reason=reason)

    def _review(
        self, tool: Tool, arguments: Mapping[str, Any], is_own_output: Callable[[str], bool]
    ) -> "Review":
        from .shell.line import Line
        from .shell.review import Review, Rules

        rules = Rules(
            allow=[
                rule.pattern for rule in self._rules.allow if rule.pattern and rule.names(tool.name)
            ],
            deny=[rule for rule in self._rules.deny if rule.pattern and rule.names(tool.name)],
            scope=self._rules.scopes.get(tool.name, ()),
            access=partial(self._rules.access, is_own_output),
            is_hidden=self.hidden_from_commands,
        )
        text, home = arguments[tool.runs or ""], self._env.get("HOME", "")
        line = Line(text, self._workspace.root, home, blind=self._workspace.inside_only)
        return Review(line, self._workspace, rules, self._env, is_ours=_is_ours(tool))


def _paths_in(tool: Tool, arguments: Mapping[str, Any]) -> list[str]:
    return [path for path, writing in tool.paths_in(arguments) if writing == bool(tool.writes)]


def _is_ours(tool: Tool) -> bool:
    return tool.name == "bash" and tool.signature is builtin("bash").signature

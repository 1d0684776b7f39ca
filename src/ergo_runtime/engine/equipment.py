"""What a host lends to its runs, which no log can hold: tools, models, keys and an approver."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ..errors import InputError, did_you_mean
from ..permissions.policy import Policy
from ..permissions.rules import parse_rule, relative_to
from ..permissions.workspace import Workspace
from ..providers.catalog import Catalog
from ..providers.model import Model
from ..resources.aliases import our_tools
from ..resources.root import ROOT_PARTS
from ..sessions import entries
from ..sessions.journal import Journal
from ..text import well_formed
from ..tools.builtin import BUILTIN_NAMES
from ..tools.contract import Tool
from ..tools.source import ToolSource, is_sourced
from .offering import missing_tools
from .routing import Router
from .tree import Approver, Tree

if TYPE_CHECKING:
    from ..binding import Resolve
    from ..checkpoints import Checkpoints
    from ..extensions.hosting import Extensions
    from ..integrations.acp.config import ExternalAgent
    from ..patterns.graph.sharing import Memory
    from .starting import StartOptions


@dataclass(kw_only=True, eq=False, repr=False)
class Equipment:
    tools: dict[str, Tool]
    catalog: Catalog
    own_model: Model | None
    resolve: "Resolve | None"
    policy: Policy
    approver: Approver | None
    deps: Any
    memory: "Memory | None"
    env: Mapping[str, str]
    private: Sequence[str]
    checkpoints: "Checkpoints | None"
    extensions: "Extensions | None"
    external_agents: Mapping[str, "ExternalAgent"]
    """By the paths of their profiles."""
    source: ToolSource | None = None

    def with_own_denials(self, policy: Policy) -> Policy:
        deny = tuple(dict.fromkeys((*policy.deny, *self.policy.deny)))
        return replace(
            policy,
            deny=deny,
            confine_all=policy.confine_all or self.policy.confine_all,
            inside_only=policy.inside_only or self.policy.inside_only,
        )

    def check_rules(self, policy: Policy, *, near_misses_only: bool = False) -> None:
        """Raise for a rule that names none of this runtime's tools, and so would do nothing."""
        names, external = [*BUILTIN_NAMES, *self.tools], []
        if self.external_agents:
            from ..integrations.acp.config import rule_names

            external = [name for path in self.external_agents for name in rule_names(path)]
        for rule in map(parse_rule, (*policy.allow, *policy.deny)):
            if any(map(rule.names, (*names, *external))):
                continue
            if is_sourced(rule.tool):
                known = "*" in rule.tool.removesuffix("__*") or (
                    self.source and self.source.knows(rule.tool)
                )
                if known or near_misses_only:
                    continue
                cause = f"The rule '{rule.text}' names no MCP server that is set up."
                raise InputError(cause, "See `ergo mcp list`.")
            meant = next(
                (name for name in our_tools(rule.tool) if name in BUILTIN_NAMES), rule.tool
            )
            hint = did_you_mean(meant, BUILTIN_NAMES if near_misses_only else names)
            if hint or not near_misses_only:
                fix = f"{hint}The tools are: {', '.join(sorted(names))}."
                raise InputError(f"The rule '{rule.text}' names no tool.", fix)

    def new_router(self, spec: entries.RunSpec, own_model: Model | None, deps: Any) -> Router:
        """For a run that begins. Its `spec` has the host's choices for each agent."""
        if not self.resolve:
            return Router(spec, self.catalog, own_model)
        from ..binding import bind

        spec, objects = bind(spec, self.resolve, self._deps(deps), self.catalog)
        return Router(spec, self.catalog, own_model, objects)

    def router(self, spec: entries.RunSpec, model: Model | None = None, deps: Any = None) -> Router:
        """For a recorded run, with today's deny rules."""
        spec, objects = replace(spec, policy=self.with_own_denials(spec.policy)), {}
        if self.resolve:
            from ..binding import objects_again

            objects = objects_again(spec.team, self.resolve, self._deps(deps))
        return Router(spec, self.catalog, model or self.own_model, objects)

    def _deps(self, given: Any) -> Any:
        return self.deps if given is None else given

    def check(self, router: Router) -> Model | None:
        """The entry agent's model. Raises for whatever would keep that agent from starting."""
        spec = router.spec
        if not os.path.isdir(spec.cwd):
            raise InputError(
                "The working folder is not there.", "Restore it, or name another.", path=spec.cwd
            )
        if well_formed(spec.cwd) != spec.cwd:
            raise InputError("The working folder's name is not UTF-8.", "Rename it.", path=spec.cwd)
        for name in spec.extensions:
            if not (self.extensions and name in self.extensions.names):
                cause = f"The run began with the extension '{name}', and can't go on without it."
                fix = "Give it to the runtime, or name it in settings (a project's need trust)."
                raise InputError(cause, fix, code="missing-extension")
        if spec.own_memory and self.memory is None:
            cause = "The run began with its host's shared memory, and can't go on without it."
            raise InputError(cause, "Resume it on a Runtime(memory=...).")
        self.check_rules(spec.policy, near_misses_only=True)  # others may be for another host
        for member in spec.team.members:
            if external := self.external_agents.get(member.profile.path):
                external.environment(self.env)  # raises for a variable that is not set
            elif member.profile.external:
                cause = f"The run's external agent '{member.profile.name}' is not set up."
                fix = "Give it to the runtime, or name it in settings (a project's need trust)."
                raise InputError(cause, fix, code="missing-agent")
            if member.profile.region is not None or member.profile.bound_model is not None:
                router.check(member.profile)  # the host's own mistake, which no model can mend
        entry = spec.team.members[spec.team.entry]
        if fault := missing_tools(entry.profile, self.tools, self.source):
            raise fault
        if not spec.opening:
            return router.check(entry.profile)
        for member in map(spec.team.members.__getitem__, entry.delegates.values()):
            if fault := missing_tools(member.profile, self.tools, self.source):
                raise fault
            router.check(member.profile)
        return None

    def _workspace(self, spec: entries.RunSpec) -> Workspace:
        configuration = [os.path.join(root, part) for root in spec.roots for part in ROOT_PARTS]
        private = [place for place in self.private if relative_to(spec.cwd, place) is None]
        folders = [os.path.abspath(os.path.dirname(skill.path)) for skill in spec.skills]
        skills = list(map(os.path.realpath, folders))
        workspace = Workspace(spec.cwd, configuration, private, skills, self.env.get("HOME", ""))
        if not spec.policy.inside_only:
            return workspace
        from ..permissions.paths import steps

        around = [place for place in self.private if relative_to(spec.cwd, place)]
        ways = frozenset(step for folder in folders for step, _ in steps(folder))
        return replace(workspace, inside_only=True, around=around, ways=ways)

    def tree(
        self,
        router: Router,
        journal: Journal,
        options: "StartOptions",
        cancelled: asyncio.Event,
    ) -> Tree:
        spec = router.spec
        return Tree(
            spec=spec,
            journal=journal,
            workspace=self._workspace(spec),
            host_tools=self.tools,
            router=router,
            env=self.env,
            source=lambda: self.source,
            keys=self.catalog.secrets,
            approver=options.get("approver") or self.approver,
            deps=self._deps(options.get("deps")),
            memory=self.memory if spec.own_memory else None,
            cancelled=cancelled,
            budget=journal.session.budget,
            checkpoints=self.checkpoints,
            extensions=self.extensions,
            external_agents=self.external_agents,
            request_slots=asyncio.Semaphore(spec.options.max_requests),
        )


def tools_by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool.of, functions):
        key = tool.name.lower()
        if key in tools or key in BUILTIN_NAMES:
            raise InputError(
                f"There is already a tool called '{tool.name}'.", "Rename it with @tool(name=...)."
            )
        tools[key] = tool
    return tools

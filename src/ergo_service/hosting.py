"""The agents, tools, models and policy that this process serves."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from ergo_agent.host import Host
from ergo_agent.settings import budget_of, fallbacks_of, policy_of
from ergo_runtime.budget import Budget
from ergo_runtime.engine.starting import Entry
from ergo_runtime.errors import InputError
from ergo_runtime.messages import Part
from ergo_runtime.permissions.policy import Mode, Policy, stricter
from ergo_runtime.providers.table import provider_of
from ergo_runtime.resources.profile import Profile, is_name
from ergo_runtime.sessions.store import Store

from .callers import Caller
from .config import Config
from .errors import Forbidden
from .records import Job
from .work.workspaces import Workspaces

PLAIN_MODEL = Profile(name="plain-model", instructions="", harness="{{APPEND_SYSTEM_PROMPT}}")


class Hosting:
    """As the files and flags were when it was made. A change of settings makes a new one."""

    def __init__(self, config: Config, store: Store, workspaces: Workspaces) -> None:
        self._config = config
        self.host = host = Host(config.cwd, config.root, trust=config.trust, env=config.env)
        layers = host.layers(config.settings)
        self.policy, self.budget = policy_of(layers), budget_of(layers)
        self.model, self.base_url = host.model(layers, config.agent)
        self.chosen = host.chosen
        self.own_models = [name for name in (self.model, *fallbacks_of(layers)) if name]
        self.runtime = host.runtime(
            replace(config.settings, model=self.model, base_url=self.base_url),
            agent=config.agent,
            store=store,
            checkpoints=workspaces.checkpoints,
            private=[*host.home.private, *workspaces.private],
        )
        self.runtime.check_rules(policy_of([config.settings]))

    def default_agent(self) -> str:
        return self._config.agent or self.host.entry_agent()

    def entry(self, job: Job) -> Entry:
        if job.kind != "graph":
            return PLAIN_MODEL if job.kind == "model" else job.target
        from ergo_runtime.patterns.graph import load_graph

        if not is_name(job.target):  # and so no path
            raise InputError(f"'{job.target}' is not a graph's name.")
        return load_graph(job.target, self.host.roots)

    def options(self, job: Job, attachments: Sequence[Part]) -> dict[str, Any]:
        """For `Runtime.start`."""
        names = ("model", "base_url", "thinking", "policy", "budget", "plan", "literal")
        given = {name: getattr(job, name) for name in names}
        return given | {"output": job.output_schema, "attachments": [*attachments, *job.parts]}

    def policy_within(self, mode: Mode | None, deny: Sequence[str], isolated: bool) -> Policy:
        ceiling = self.policy
        if mode and stricter(mode, ceiling.mode) != mode:
            cause = f"The mode {mode} is looser than this server's, which is {ceiling.mode}."
            raise Forbidden(cause, code="beyond-ceiling")
        if deny:
            self.runtime.check_rules(Policy(deny=deny))
        narrower = {"mode": mode or ceiling.mode, "deny": (*ceiling.deny, *deny)}
        return replace(ceiling, **narrower, inside_only=isolated)

    def budget_within(self, asked: Budget) -> Budget:
        for name in Budget.__struct_fields__:
            if (most := getattr(self.budget, name)) and (getattr(asked, name) or 0) > most:
                cause = f"The budget for {name} is above this server's, which is {most:g}."
                raise Forbidden(cause, code="beyond-ceiling")
        return asked.over(self.budget)

    def may_choose(self, caller: Caller, model: str, is_local: bool) -> bool:
        """A `local/` model starts a program, which an admin may ask for only on this machine."""
        named = any(fnmatchcase(model, pattern) for pattern in self._config.allow_models)
        is_free = caller.is_admin and (is_local or provider_of(model) != "local")
        return named or model in self.own_models or is_free

    def model_within(
        self, caller: Caller, asked: str | None, is_local: bool
    ) -> tuple[str | None, str | None]:
        """The model, and its address."""
        if asked and not self.may_choose(caller, asked, is_local):
            offered = ", ".join([*self.own_models, *self._config.allow_models]) or "none"
            cause = f"This server doesn't offer the model '{asked}'."
            raise Forbidden(cause, f"It offers: {offered}.", code="beyond-ceiling")
        model = asked or self.model
        same = not self.model or provider_of(self.model) == provider_of(model or "")
        return model, self.base_url if same else None

"""From what a run is started with, and its runtime's defaults, to what the run records."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict, Union, get_args

from msgspec.structs import replace

from ..budget import Budget
from ..errors import InputError
from ..messages import Part, Text, UserMessage
from ..options import Options
from ..permissions.policy import Policy
from ..providers.model import Model, ThinkingLevel
from ..providers.table import provider_of
from ..resources.commands import expand_command
from ..resources.profile import Profile
from ..resources.team import Team
from ..sessions import entries
from ..shapes import Shape
from ..text import well_formed
from .casting import Casting
from .equipment import Equipment
from .routing import OWN_MODEL
from .tree import Approver

if TYPE_CHECKING:
    from ..programs import Procedure

Place = str | os.PathLike[str]
Entry = Union[str, Profile, "Procedure"]


class StartOptions(TypedDict, total=False):
    """For one run. What is left out comes from the runtime."""

    model: str | Model | None
    base_url: str | None
    policy: Policy | None
    budget: Budget | None
    approver: Approver | None
    deps: Any
    cwd: Place | None
    session: str | None
    """Go on after this session's last run."""
    run_id: str
    """For a host that names a run before it starts."""
    thinking: ThinkingLevel | None
    """The entry agent's, in place of its profile's."""
    attachments: Sequence[Place | Part]
    plan: bool
    """Only read until the user has accepted a plan."""
    literal: bool
    """The prompt is data: `/name` at its start is not a template or a skill."""
    origin: dict[str, str]
    """Notes to record with the run, on top of the runtime's."""
    cache_key: str
    """Runs with the same key share a provider's prompt cache. By default, a session's do."""
    aside: bool
    """Its new session is not one for `ergo run --continue` to take up."""


@dataclass(kw_only=True, eq=False, repr=False)
class Defaults:
    casting: Casting
    agent: str | None
    model: str | Model | None
    base_url: str | None
    fallbacks: tuple[str, ...]
    options: Options
    budget: Budget
    cwd: str
    trusted_roots: tuple[str, ...]
    context: str
    origin: dict[str, str]

    def spec(
        self,
        equipment: Equipment,
        agent: Entry,
        prompt: str | None,
        shape: Shape | None,
        options: StartOptions,
    ) -> tuple[entries.RunSpec, str]:
        """What the run records, and its prompt with any template filled in."""
        agent, prompt = self._entry(agent, prompt)
        model = options.get("model") or self.model
        opening, prompt = None, well_formed(prompt)
        if isinstance(agent, (str, Profile)):
            team, roots, skills = self.casting.agent(agent)
            if not prompt.strip() and not options.get("attachments"):
                raise InputError("The prompt is empty.", "Say what the agent should do.")
            # An external agent has commands of its own.
            if not (options.get("literal") or team.members[team.entry].profile.external):
                prompt = expand_command(prompt, roots)
        elif options.get("attachments") or options.get("plan"):
            raise InputError("Only an agent takes attachments, or makes a plan.")
        else:
            (team, _, skills), opening = self.casting.program(agent.as_program(), prompt)
            prompt = prompt or "Begin."
        if level := options.get("thinking"):
            team = _thinking_at(team, level)
        name = model if isinstance(model, str) else _named_by(team, program=opening is not None)
        base_url, cwd = options.get("base_url") or self.base_url_for(name or ""), options.get("cwd")
        policy, budget = options.get("policy"), options.get("budget")
        spec = entries.RunSpec(
            team=team,
            model=equipment.catalog.pinned(name or "")
            if isinstance(model, str | None)
            else OWN_MODEL,
            fallbacks=tuple(map(equipment.catalog.pinned, self.fallbacks)),
            base_url=base_url,
            cwd=os.path.realpath(cwd) if cwd else self.cwd,
            policy=equipment.with_own_denials(policy) if policy else equipment.policy,
            options=self.options,
            budget=budget.over(self.budget) if budget else self.budget,
            plan=options.get("plan", False),
            roots=self.trusted_roots,
            context=self.context,
            skills=skills,
            output_schema=shape.schema if shape else None,
            opening=opening,
            own_memory=opening is not None and equipment.memory is not None,
            cache_key=options.get("cache_key", ""),
            origin=self.origin | options.get("origin", {}),
        )
        if spec.plan and spec.policy.mode == "plan":
            fix = "Give the permission mode in which the accepted plan should run."
            raise InputError("In the permission mode 'plan', no plan could be carried out.", fix)
        return spec, prompt

    def own_words(self, agent: Entry, prompt: str | None, options: StartOptions) -> str:
        """The prompt, if a `/name` at its start would be a command."""
        agent, prompt = self._entry(agent, prompt)
        return prompt if isinstance(agent, (str, Profile)) and not options.get("literal") else ""

    def base_url_for(self, model: str) -> str | None:
        """Given with one provider, it is not another's address."""
        own = provider_of(self.model) if isinstance(self.model, str) else ""
        return self.base_url if own in ("", provider_of(model)) else None

    def _entry(self, agent: Entry, prompt: str | None) -> tuple[Entry, str]:
        if prompt is not None or not isinstance(agent, str):
            return agent, prompt or ""
        if not self.agent:
            raise InputError("This runtime has no default agent.", "Give an agent, then a prompt.")
        return self.agent, agent


def _thinking_at(team: Team, level: ThinkingLevel) -> Team:
    if level not in (levels := get_args(ThinkingLevel)):
        raise InputError(f"'{level}' is not a thinking level.", f"Use one of {', '.join(levels)}.")
    members = list(team.members)
    entry = members[team.entry]
    members[team.entry] = replace(entry, profile=replace(entry.profile, thinking_level=level))
    return replace(team, members=members)


def _named_by(team: Team, *, program: bool) -> str | None:
    """The entry agent's own model. A program has one only if its agents agree on the provider."""
    entry = team.members[team.entry]
    agents = [team.members[n] for n in entry.delegates.values()] if program else [entry]
    routes = [agent.profile.route(None) or "" for agent in agents if not agent.profile.external]
    return routes[0] if len(set(map(provider_of, routes))) == 1 else None


def first_message(
    prompt: str, attachments: Sequence[Place | Part], model: Model | None
) -> UserMessage:
    said: list[Part] = [Text(well_formed(prompt))] if prompt.strip() else []
    if attachments:
        from ..attachments import attach

        said += attach(attachments, model)
    return UserMessage(said)

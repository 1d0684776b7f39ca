"""The entry point for programs: agents, tools, models and a store, put together."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from .advance import advance
from .budget import Budget
from .errors import InputError, did_you_mean
from .events import Decision, Result
from .messages import File, Image, Part, Text, UserMessage
from .options import Options
from .permissions.policy import Policy
from .permissions.rules import parse_rule, relative_to
from .permissions.workspace import Workspace
from .providers.catalog import Catalog
from .providers.config import ModelConfig
from .providers.model import Model
from .providers.table import provider_of
from .resources.aliases import our_tools
from .resources.commands import expand_command, visible_skills
from .resources.root import ROOT_PARTS, Root
from .resources.skills import Skill
from .resources.team import Team, find_profile, resolve_team
from .routing import OWN_MODEL, Router
from .run import Emit, Run, Work
from .sessions import entries
from .sessions.inbox import send
from .sessions.journal import Journal
from .sessions.opening import answers_to, begin_run, open_journal, reopen_run
from .sessions.store import MemoryStore, Store
from .text import well_formed
from .tools.builtin import BUILTIN_NAMES
from .tools.contract import Tool
from .tree import Agent, Approver, Tree, missing_tools, start_warnings

Place = str | os.PathLike[str]


class Runtime:
    """Runs the agents of the given resource roots. It reads no other folder for them.

    Args:
        roots: Of two agents with one name, the earlier root's is used.
        tools: Functions marked with `@tool`, for the profiles that name them.
        model: PROVIDER/ID, or an object of your own, which then serves every agent.
        api_key: For the provider of `model`, or else of each run, in place of its variable.
        fallbacks: Models to go on with, in order, when the run's is down or throttled.
        models: Further providers and models.
        model_hints: PROVIDER/ID for other harnesses' names of models, such as `sonnet`.
        cwd: The workspace; by default the current folder.
        budget: For each run, over its whole tree.
        checkpoints: A folder for what `undo` needs. Without one, no command is sandboxed.
        env: Where keys, proxies and the children's variables come from.
        context: Project instructions for every agent's system prompt.
        private: Folders and files to treat as secret.
        origin: Notes to record with each run, for a host that will resume it.
    """

    def __init__(
        self,
        *roots: Place | Root,
        tools: Iterable[Callable[..., Any]] = (),
        model: str | Model | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        fallbacks: Sequence[str] = (),
        models: ModelConfig | None = None,
        model_hints: Mapping[str, str] | None = None,
        policy: Policy | None = None,
        options: Options | None = None,
        budget: Budget | None = None,
        approver: Approver | None = None,
        store: Store | None = None,
        checkpoints: Place | None = None,
        cwd: Place | None = None,
        env: Mapping[str, str] | None = None,
        context: str = "",
        private: Sequence[Place] = (),
        origin: Mapping[str, str] | None = None,
    ) -> None:
        self.roots = [root if isinstance(root, Root) else Root(root) for root in roots]
        self.store = MemoryStore() if store is None else store
        self._tools = _by_name(tools)
        self._model, self._base_url, self._approver = model, base_url, approver
        self._named = model if isinstance(model, str) else ""
        self._fallbacks = (fallbacks,) if isinstance(fallbacks, str) else tuple(fallbacks)
        self._policy, self._options = policy or Policy(), options or Options()
        self._budget, self.checkpoints = (budget or Budget()).over(Budget()), None
        if checkpoints:
            from .checkpoints import Checkpoints

            self.checkpoints = Checkpoints(os.path.realpath(checkpoints))
        self._cwd = os.path.realpath(cwd or ".")
        self._env = dict(os.environ if env is None else env)
        self._context, self._origin = context, dict(origin or {})
        folders = [*private, *filter(None, [getattr(self.store, "folder", None), checkpoints])]
        self._private = [os.path.realpath(folder) for folder in folders]
        self._trusted = tuple(os.path.realpath(root.path) for root in self.roots if root.trusted)
        self._catalog = Catalog(self._env, api_key, models, self._named)
        self._casts: dict[str, tuple[Team, list[Root], tuple[Skill, ...]]] = {}
        self._hints = {hint.lower(): route for hint, route in (model_hints or {}).items()}
        self._runs: set[Run] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Cancel the runs that are still going, and close the connections."""
        for run in self._runs:
            run.cancel()
        if self._runs:
            await asyncio.wait([run.task for run in self._runs])
        await self._catalog.aclose()

    def start(
        self,
        agent: str,
        prompt: str,
        *,
        model: str | Model | None = None,
        base_url: str | None = None,
        policy: Policy | None = None,
        budget: Budget | None = None,
        plan: bool = False,
        approver: Approver | None = None,
        cwd: Place | None = None,
        session: str | None = None,
        attachments: Sequence[Place | Image | File] = (),
        output_schema: dict[str, Any] | None = None,
    ) -> Run:
        """Begin a run, in a new session or after the last run of the given one.

        What is left out comes from the runtime. Bad input raises `InputError` at once.
        With `plan`, the run only reads until the user has accepted its plan.
        """
        if not prompt.strip() and not attachments:
            raise InputError("The prompt is empty.", "Say what the agent should do.")
        if agent not in self._casts:
            self._casts[agent] = self._cast(agent)
        (team, roots, skills), model = self._casts[agent], model or self._model
        prompt = expand_command(prompt, roots)
        own_model = None if isinstance(model, str) else model
        name = model if isinstance(model, str) else team.members[team.entry].profile.route(None)
        if not base_url and provider_of(self._named) in ("", provider_of(name or "")):
            base_url = self._base_url  # given with one provider, it is not another's address
        spec = entries.RunSpec(
            team=team,
            model=OWN_MODEL if own_model else self._catalog.pinned(name or ""),
            fallbacks=tuple(map(self._catalog.pinned, self._fallbacks)),
            base_url=base_url,
            cwd=os.path.realpath(cwd) if cwd else self._cwd,
            policy=self._with_own_denials(policy) if policy else self._policy,
            options=self._options,
            budget=self._budget if budget is None else budget.over(self._budget),
            plan=plan,
            roots=self._trusted,
            context=self._context,
            skills=skills,
            output_schema=output_schema,
            origin=self._origin,
        )
        if plan and spec.policy.mode == "plan":
            fix = "Give the permission mode in which the accepted plan should run."
            raise InputError("In the permission mode 'plan', no plan could be carried out.", fix)
        entry_model = self._check(spec, own_model)
        said: list[Part] = [Text(well_formed(prompt))] if prompt.strip() else []
        if attachments:
            from .attachments import attach

            said += [attach(item, entry_model) for item in attachments]
        session_id = session or os.urandom(8).hex()

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            new_in = None if session else spec.cwd
            async with open_journal(self.store, session_id, emit, new_in) as journal:
                await begin_run(journal, spec, UserMessage(said))
                return await advance(self._tree(spec, journal, own_model, approver, cancelled))

        return self._launch(session_id, work)

    def resume(
        self,
        session: str,
        decisions: Mapping[str, Decision] | None = None,
        *,
        budget: Budget | None = None,
        approver: Approver | None = None,
        model: Model | None = None,
    ) -> Run:
        """Go on with a run that paused, stopped or crashed, as recorded, plus today's deny rules.

        `decisions` answers its open approvals, by id. `budget` replaces the limits that it names,
        and what was used still counts. `model` is for a run that was given its own.
        """
        own_model = model or (None if isinstance(self._model, str) else self._model)

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            async with open_journal(self.store, session, emit, None) as journal:
                answers = answers_to(journal.session, decisions or {})
                spec = journal.session.spec
                spec = replace(spec, policy=self._with_own_denials(spec.policy))
                if not cancelled.is_set():  # a run can be closed even if it can't go on
                    self._check(spec, own_model)
                await reopen_run(journal, answers, budget)
                return await advance(self._tree(spec, journal, own_model, approver, cancelled))

        return self._launch(session, work)

    async def send(self, session: str, text: str, *, follow_up: bool = False) -> str:
        """Steer a run in any process that shares the store, or queue a follow-up. Gives an id."""
        await self.store.read(session)
        return await self._send(session, text, follow_up)

    @asynccontextmanager
    async def revisit(self, session: str, emit: Emit = lambda _: None) -> AsyncIterator[Agent]:
        """Hold an idle session, with the entry agent of its latest run: for summaries."""
        async with open_journal(self.store, session, emit, None) as journal:
            if not journal.session.run_id:
                raise InputError(f"Session {session} has had no run yet.", "Send a prompt first.")
            own_model = None if isinstance(self._model, str) else self._model
            tree = self._tree(journal.session.spec, journal, own_model, None, asyncio.Event())
            tree.budget = Budget()
            yield Agent(tree, journal.session.main)
            await journal.sync()

    def context_window(self, model: str) -> int | None:
        """Of PROVIDER/ID in tokens, if it is known. The first call may load a list of models."""
        given = self._options.context_window
        if not isinstance(self._model, str | None):
            return given or getattr(self._model, "context_window", None)
        base_url = self._base_url if provider_of(self._named) in ("", provider_of(model)) else None
        try:
            window = self._catalog.window(self._catalog.pinned(model), base_url, given)
        except InputError:
            return given
        return window.tokens if window else None

    def run_sync(self, agent: str, prompt: str, **settings: Any) -> Result:
        """`start` for scripts: runs to the end on an event loop of its own."""

        async def main() -> Result:
            async with self:
                return await self.start(agent, prompt, **settings)

        return asyncio.run(main())

    def check_rules(self, policy: Policy, *, near_misses_only: bool = False) -> None:
        """Raise for a rule that names none of this runtime's tools, and so would do nothing."""
        names = [*BUILTIN_NAMES, *self._tools]
        for rule in map(parse_rule, (*policy.allow, *policy.deny)):
            if any(map(rule.names, names)):
                continue
            meant = next(
                (name for name in our_tools(rule.tool) if name in BUILTIN_NAMES), rule.tool
            )
            hint = did_you_mean(meant, BUILTIN_NAMES if near_misses_only else names)
            if hint or not near_misses_only:
                fix = f"{hint}The tools are: {', '.join(sorted(names))}."
                raise InputError(f"The rule '{rule.text}' names no tool.", fix)

    def _with_own_denials(self, policy: Policy) -> Policy:
        deny = tuple(dict.fromkeys((*policy.deny, *self._policy.deny)))
        return replace(
            policy, deny=deny, confine_all=policy.confine_all or self._policy.confine_all
        )

    def _cast(self, agent: str) -> tuple[Team, list[Root], tuple[Skill, ...]]:
        """The agent's team, the roots with its own first, and the skills that those offer."""
        home, _ = find_profile(agent, self.roots)
        team = resolve_team(agent, self.roots)
        members = [
            replace(member, profile=replace(member.profile, model=route))
            if (route := self._hints.get((member.profile.model_hint or "").lower()))
            else member
            for member in team.members
        ]
        # The last root stays last: a host's defaults don't outrank the user's own.
        roots = self.roots if home is self.roots[-1] else list(dict.fromkeys([home, *self.roots]))
        trusted = [root for root in roots if root.trusted]
        faults = [str(fault) for root in trusted for fault in root.skills.faults]
        own = start_warnings(members[team.entry].profile, self._tools)
        return Team(members, (*own, *team.warnings, *faults)), roots, tuple(visible_skills(trusted))

    async def _send(self, session: str, text: str, follow_up: bool) -> str:
        return await send(
            self.store, session, expand_command(text, self.roots), follow_up=follow_up
        )

    def _launch(self, session: str, work: Work) -> Run:
        run = Run(session, work, partial(self._send, session))
        self._runs.add(run)
        run.task.add_done_callback(lambda _: self._runs.discard(run))
        return run

    def _check(self, spec: entries.RunSpec, own_model: Model | None) -> Model:
        """The entry agent's model. Raises for whatever would keep that agent from starting."""
        if not os.path.isdir(spec.cwd):
            raise InputError(
                "The working folder is not there.", "Restore it, or name another.", path=spec.cwd
            )
        if well_formed(spec.cwd) != spec.cwd:
            raise InputError("The working folder's name is not UTF-8.", "Rename it.", path=spec.cwd)
        self.check_rules(spec.policy, near_misses_only=True)  # others may be for another host
        profile = spec.team.members[spec.team.entry].profile
        if fault := missing_tools(profile, self._tools):
            raise fault
        return Router(spec, self._catalog, own_model).check(profile)

    def _tree(
        self,
        spec: entries.RunSpec,
        journal: Journal,
        own_model: Model | None,
        approver: Approver | None,
        cancelled: asyncio.Event,
    ) -> Tree:
        configuration = [os.path.join(root, part) for root in spec.roots for part in ROOT_PARTS]
        private = [place for place in self._private if relative_to(spec.cwd, place) is None]
        skills = [os.path.realpath(os.path.dirname(skill.path)) for skill in spec.skills]
        workspace = Workspace(spec.cwd, configuration, private, skills, self._env.get("HOME", ""))
        return Tree(
            spec=spec,
            journal=journal,
            workspace=workspace,
            host_tools=self._tools,
            router=Router(spec, self._catalog, own_model),
            env=self._env,
            secrets=self._catalog.secrets,
            approver=approver or self._approver,
            cancelled=cancelled,
            budget=journal.session.budget,
            checkpoints=self.checkpoints,
            request_slots=asyncio.Semaphore(spec.options.max_requests),
        )


def _by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool.of, functions):
        key = tool.name.lower()
        if key in tools or key in BUILTIN_NAMES:
            raise InputError(
                f"There is already a tool called '{tool.name}'.", "Rename it with @tool(name=...)."
            )
        tools[key] = tool
    return tools

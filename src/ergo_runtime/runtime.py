"""The entry point for programs: agents, tools, models and a store, put together."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Union, Unpack, cast, overload

from msgspec.structs import replace

from .advance import advance
from .blocking import block_on
from .budget import Budget
from .casting import Casting
from .errors import InputError, did_you_mean
from .events import Decision, Proposal, Result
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
from .resources.code_root import CodeRoot
from .resources.commands import expand_command
from .resources.profile import Profile
from .resources.root import ROOT_PARTS, Root
from .routing import OWN_MODEL, Router
from .run import Emit, Run, Work
from .sessions import entries
from .sessions.inbox import send
from .sessions.journal import Journal
from .sessions.opening import answers_to, begin_run, open_journal, reopen_run
from .sessions.store import MemoryStore, Store
from .shapes import Shape, shape_of
from .text import well_formed
from .tools.builtin import BUILTIN_NAMES
from .tools.contract import Tool
from .tree import Agent, Approver, Tree, missing_tools

if TYPE_CHECKING:
    from .programs import Procedure

Place = str | os.PathLike[str]
Entry = Union[str, Profile, "Procedure"]
T = TypeVar("T")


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
    attachments: Sequence[Place | Image | File]
    plan: bool
    """Only read until the user has accepted a plan."""
    literal: bool
    """The prompt is data: `/name` at its start is not a template or a skill."""


class Runtime:
    """Runs the agents of the given resource roots. It reads no other folder for them.

    Args:
        roots: Of two agents with one name, the earlier root's is used.
        agents: Further agents, defined in code. They outrank the roots'.
        default_agent: The one that a run with no agent starts.
        deps: Anything, for tools to find as `context.deps`.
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
        agents: Iterable[Profile] = (),
        default_agent: str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        deps: Any = None,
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
        self._trusted = tuple(os.path.realpath(root.path) for root in self.roots if root.trusted)
        if agents := list(agents):
            self.roots.insert(0, CodeRoot(agents))
        self._default_agent, self._deps = default_agent, deps
        self.store = MemoryStore() if store is None else store
        self._tools = _by_name(tools)
        self._model, self._base_url, self._approver = model, base_url, approver
        self._own_model = None if isinstance(model, str) else model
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
        self._new_catalog = partial(Catalog, self._env, api_key, models, self._named)
        self._catalog = self._new_catalog()
        self._casting = Casting(self.roots, self._tools, model_hints or {})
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

    @overload
    def start(
        self, agent: Entry, prompt: str = ..., *, output: type[T], **options: Unpack[StartOptions]
    ) -> Run[T]: ...
    @overload
    def start(
        self, agent: Entry, prompt: str = ..., *, output: Any = ..., **options: Unpack[StartOptions]
    ) -> Run[Any]: ...
    def start(
        self, agent: Entry, prompt: str | None = None, *, output: Any = None, **given: Any
    ) -> Run[Any]:
        """Begin a run of an agent, a graph or a program. Bad input raises `InputError` at once.

        With a default agent, the prompt alone will do. `output` is a type, or a JSON Schema, that
        the answer is held to.
        """
        if unknown := given.keys() - StartOptions.__optional_keys__:
            raise TypeError(f"start() got an unexpected keyword argument '{unknown.pop()}'")
        options, shape = cast(StartOptions, given), shape_of(output)
        model, session = options.get("model") or self._model, options.get("session")
        own_model = None if isinstance(model, str) else model
        spec, prompt = self._spec(*self._entry(agent, prompt), model, shape, options)
        message = _first_message(
            prompt, options.get("attachments", ()), self._check(spec, own_model)
        )
        session_id = session or os.urandom(8).hex()

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            new_in = None if session else spec.cwd
            async with open_journal(self.store, session_id, emit, new_in) as journal:
                await begin_run(journal, spec, message)
                return await advance(
                    self._tree(spec, journal, own_model, options, cancelled), shape
                )

        return self._launch(session_id, work, shape)

    def resume(
        self,
        session: str,
        decisions: Mapping[str, Decision] | None = None,
        *,
        budget: Budget | None = None,
        approver: Approver | None = None,
        model: Model | None = None,
        deps: Any = None,
        output: Any = None,
    ) -> Run[Any]:
        """Go on with a run that paused, stopped or crashed, as recorded, plus today's deny rules.

        `decisions` answers its open approvals, by id. `budget` replaces the limits that it names,
        and what was used still counts. `model`, `deps` and `output` are for what the run was
        started with and a log can't hold.
        """
        own_model, shape = model or self._own_model, shape_of(output)
        options: StartOptions = {"approver": approver, "deps": deps}

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            async with open_journal(self.store, session, emit, None) as journal:
                answers = answers_to(journal.session, decisions or {})
                spec = journal.session.spec
                spec = replace(spec, policy=self._with_own_denials(spec.policy))
                if not cancelled.is_set():  # a run can be closed even if it can't go on
                    self._check(spec, own_model)
                await reopen_run(journal, answers, budget)
                return await advance(
                    self._tree(spec, journal, own_model, options, cancelled), shape
                )

        return self._launch(session, work, shape)

    def apply(self, proposal: Proposal | str, *, deps: Any = None) -> Run[str]:
        """Carry out a proposal, or the one with this id: once, and unless a rule now denies it."""
        from .patterns.proposals import spec_for_applying

        key = proposal if isinstance(proposal, str) else proposal.id
        session = key.rpartition("-")[0]

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            async with open_journal(self.store, session, emit, None) as journal:
                spec = spec_for_applying(journal.session, key)
                spec = replace(spec, policy=self._with_own_denials(spec.policy))
                self._check(spec, None)
                await begin_run(journal, spec, UserMessage([Text(f"Apply the proposal {key}.")]))
                return await advance(
                    self._tree(spec, journal, None, {"deps": deps}, cancelled), None
                )

        return self._launch(session, work, None)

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
            tree = self._tree(journal.session.spec, journal, self._own_model, {}, asyncio.Event())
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

    def sync(self, job: Callable[[Self], Awaitable[T]]) -> T:
        """Wait for async work, from a script, a notebook or any thread.

        As in `runtime.sync(lambda runtime: ask(runtime, "Hello"))`.
        """
        # Connections belong to one event loop, and closing must not cancel other threads' runs.
        own = copy(self)
        own._catalog, own._runs = self._new_catalog(), set()

        async def main() -> T:
            async with own:
                return await job(own)

        return block_on(main())

    def run_sync(
        self, agent: Entry, *prompt: str, output: Any = None, **options: Unpack[StartOptions]
    ) -> Result:
        """`start`, and wait for the result."""
        return self.sync(lambda runtime: runtime.start(agent, *prompt, output=output, **options))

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

    def _entry(self, agent: Entry, prompt: str | None) -> tuple[Entry, str]:
        if prompt is not None or not isinstance(agent, str):
            return agent, prompt or ""
        if not self._default_agent:
            raise InputError("This runtime has no default agent.", "Give an agent, then a prompt.")
        return self._default_agent, agent

    def _spec(
        self,
        agent: Entry,
        prompt: str,
        model: str | Model | None,
        shape: Shape | None,
        options: StartOptions,
    ) -> tuple[entries.RunSpec, str]:
        """What the run records, and its prompt with any template filled in."""
        opening, prompt = None, well_formed(prompt)
        if isinstance(agent, (str, Profile)):
            team, roots, skills = self._casting.agent(agent)
            if not prompt.strip() and not options.get("attachments"):
                raise InputError("The prompt is empty.", "Say what the agent should do.")
            prompt = prompt if options.get("literal") else expand_command(prompt, roots)
        elif options.get("attachments") or options.get("plan"):
            raise InputError("Only an agent takes attachments, or makes a plan.")
        else:
            (team, _, skills), opening = self._casting.program(agent.as_program(), prompt)
            prompt = prompt or "Begin."
        name = model if isinstance(model, str) else team.members[team.entry].profile.route(None)
        base_url, cwd = options.get("base_url"), options.get("cwd")
        if not base_url and provider_of(self._named) in ("", provider_of(name or "")):
            base_url = self._base_url  # given with one provider, it is not another's address
        policy, budget = options.get("policy"), options.get("budget")
        spec = entries.RunSpec(
            team=team,
            model=self._catalog.pinned(name or "") if isinstance(model, str | None) else OWN_MODEL,
            fallbacks=tuple(map(self._catalog.pinned, self._fallbacks)),
            base_url=base_url,
            cwd=os.path.realpath(cwd) if cwd else self._cwd,
            policy=self._with_own_denials(policy) if policy else self._policy,
            options=self._options,
            budget=budget.over(self._budget) if budget else self._budget,
            plan=options.get("plan", False),
            roots=self._trusted,
            context=self._context,
            skills=skills,
            output_schema=shape.schema if shape else None,
            opening=opening,
            origin=self._origin,
        )
        if spec.plan and spec.policy.mode == "plan":
            fix = "Give the permission mode in which the accepted plan should run."
            raise InputError("In the permission mode 'plan', no plan could be carried out.", fix)
        return spec, prompt

    async def _send(self, session: str, text: str, follow_up: bool) -> str:
        return await send(
            self.store, session, expand_command(text, self.roots), follow_up=follow_up
        )

    def _launch(self, session: str, work: Work, shape: Shape | None) -> Run[Any]:
        run: Run[Any] = Run(session, work, partial(self._send, session), shape)
        self._runs.add(run)
        run.task.add_done_callback(lambda _: self._runs.discard(run))
        return run

    def _check(self, spec: entries.RunSpec, own_model: Model | None) -> Model | None:
        """The entry agent's model. Raises for whatever would keep that agent from starting."""
        if not os.path.isdir(spec.cwd):
            raise InputError(
                "The working folder is not there.", "Restore it, or name another.", path=spec.cwd
            )
        if well_formed(spec.cwd) != spec.cwd:
            raise InputError("The working folder's name is not UTF-8.", "Rename it.", path=spec.cwd)
        self.check_rules(spec.policy, near_misses_only=True)  # others may be for another host
        entry, router = spec.team.members[spec.team.entry], Router(spec, self._catalog, own_model)
        if fault := missing_tools(entry.profile, self._tools):
            raise fault
        if not spec.opening:
            return router.check(entry.profile)
        for member in map(spec.team.members.__getitem__, entry.delegates.values()):
            if fault := missing_tools(member.profile, self._tools):
                raise fault
            router.check(member.profile)
        return None

    def _tree(
        self,
        spec: entries.RunSpec,
        journal: Journal,
        own_model: Model | None,
        options: StartOptions,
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
            approver=options.get("approver") or self._approver,
            deps=self._deps if options.get("deps") is None else options["deps"],
            cancelled=cancelled,
            budget=journal.session.budget,
            checkpoints=self.checkpoints,
            request_slots=asyncio.Semaphore(spec.options.max_requests),
        )


def _first_message(
    prompt: str, attachments: Sequence[Place | Image | File], model: Model | None
) -> UserMessage:
    said: list[Part] = [Text(well_formed(prompt))] if prompt.strip() else []
    if attachments and model:
        from .attachments import attach

        said += [attach(item, model) for item in attachments]
    return UserMessage(said)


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

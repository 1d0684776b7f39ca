"""The entry point for programs: agents, tools, models and a store, put together."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast, overload
from weakref import WeakValueDictionary

from msgspec.structs import replace

from .budget import Budget
from .engine.agent import Agent
from .engine.casting import Casting
from .engine.equipment import Equipment, tools_by_name
from .engine.offering import missing_tools, offered_tools
from .engine.routing import Router
from .engine.starting import Defaults, Entry, Place, StartOptions, first_message
from .engine.tree import Approver
from .errors import InputError
from .events import Approval, Decision, Proposal, Result
from .messages import Text, UserMessage
from .options import Options
from .permissions.policy import Policy
from .providers.catalog import Catalog
from .providers.config import ModelConfig
from .providers.model import Model
from .resources.code_root import CodeRoot
from .resources.commands import expand_command
from .resources.profile import Profile
from .resources.root import Root
from .run import Emit, Run, Work
from .sessions.inbox import send
from .sessions.opening import answers_to, begin_run, open_journal, reopen_run
from .sessions.session import Session
from .sessions.store import MemoryStore, Store
from .shapes import Shape, shape_of
from .tools.contract import Tool

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from .binding import Resolve
    from .extensions import Extension
    from .integrations.acp.config import ExternalAgent
    from .integrations.mcp.config import ServerConfig
    from .integrations.mcp.servers import Servers
    from .patterns.graph.sharing import Memory

T = TypeVar("T")


class Runtime:
    """Runs the agents of the given resource roots. It reads no other folder for them.

    Args:
        roots: Of two agents with one name, the earlier root's is used.
        agents: Further agents, defined in code. They outrank the roots'.
        external_agents: Programs that speak ACP, by name. Each is a `meta` agent.
        default_agent: The one that a run with no agent starts.
        deps: Anything, for tools to find as `context.deps`.
        memory: Storage for what the agents of a graph share, in place of the run's log.
        tools: Functions marked with `@tool`, for the profiles that name them.
        extensions: Trusted code that adds tools, providers, commands and hooks.
        mcp_servers: By name, for the profiles that name them. See also `runtime.mcp`.
        model: PROVIDER/ID, or an object of your own, which then serves every agent.
        resolve: Chooses instructions, model and region for each agent, as a run starts.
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
        external_agents: Mapping[str, "ExternalAgent"] | None = None,
        default_agent: str | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        extensions: Iterable["Extension"] = (),
        mcp_servers: Mapping[str, "ServerConfig"] | None = None,
        deps: Any = None,
        memory: "Memory | None" = None,
        model: str | Model | None = None,
        resolve: "Resolve | None" = None,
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
        on_disk = [root for root in self.roots if root.trusted and not isinstance(root, CodeRoot)]
        trusted = tuple(os.path.realpath(root.path) for root in on_disk)
        if external_agents:
            from .integrations.acp.config import ExternalRoot

            self.roots.insert(0, ExternalRoot(external_agents))
        if agents := list(agents):
            self.roots.insert(0, CodeRoot(agents))
        self.store = MemoryStore() if store is None else store
        self.checkpoints = None
        if checkpoints:
            from .checkpoints import Checkpoints

            self.checkpoints = Checkpoints(os.path.realpath(checkpoints))
        env = dict(os.environ if env is None else env)
        named = model if isinstance(model, str) else ""
        folders = [*private, *filter(None, [getattr(self.store, "folder", None), checkpoints])]
        self._new_catalog = partial(Catalog, env, api_key, models, named)
        self.extensions = None
        if extensions := list(extensions):
            from .extensions.hosting import Extensions

            self.extensions = Extensions(extensions)
            tools = [*tools, *self.extensions.tools]
            self._new_catalog = partial(self.extensions.catalog, self._new_catalog)
        self._equipment = Equipment(
            extensions=self.extensions,
            external_agents={k: v for r in self.roots if r.trusted for k, v in r.external.items()},
            tools=tools_by_name(tools),
            catalog=self._new_catalog(),
            own_model=None if isinstance(model, str) else model,
            resolve=resolve,
            policy=policy or Policy(),
            approver=approver,
            deps=deps,
            memory=memory,
            env=env,
            private=[os.path.realpath(folder) for folder in folders],
            checkpoints=self.checkpoints,
        )
        self._defaults = Defaults(
            casting=Casting(self.roots, self._equipment.tools, model_hints or {}),
            agent=default_agent,
            model=model,
            base_url=base_url,
            fallbacks=(fallbacks,) if isinstance(fallbacks, str) else tuple(fallbacks),
            options=options or Options(),
            budget=(budget or Budget()).over(Budget()),
            cwd=os.path.realpath(cwd or "."),
            trusted_roots=trusted,
            context=context,
            origin=dict(origin or {}),
        )
        self._runs: set[Run] = set()
        self._applying: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        for name, config in (mcp_servers or {}).items():
            self.mcp.add(name, config)

    @property
    def mcp(self) -> "Servers":
        """Its MCP servers: to add or remove one, and for their status, prompts and resources."""
        if self._equipment.source is None:
            from .integrations.mcp.servers import Servers

            self._equipment.source = Servers(self._defaults.cwd, self._equipment.env)
        return cast("Servers", self._equipment.source)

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
        if self._equipment.source:
            await self._equipment.source.aclose()
        await self._equipment.catalog.aclose()

    @overload
    def start(
        self, agent: str | Profile, prompt: str = ..., **options: Unpack[StartOptions]
    ) -> Run[str]: ...
    @overload
    def start(
        self,
        agent: Entry,
        prompt: str = ...,
        *,
        output: "TypeForm[T]",
        **options: Unpack[StartOptions],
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
        router, message, command = self._prepare(agent, prompt, shape, options)
        session = options.get("session")
        session_id = session or os.urandom(8).hex()

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            nonlocal router, message
            if self.extensions:
                deps = self._equipment.deps if options.get("deps") is None else options["deps"]
                router, message = await self.extensions.admit(
                    router, message, command, session_id, deps
                )
            new_in = None if session else router.spec.cwd
            aside = options.get("aside", False)
            async with open_journal(self.store, session_id, emit, new_in, aside=aside) as journal:
                await begin_run(journal, router.spec, message, options.get("run_id", ""))
                tree = self._equipment.tree(router, journal, options, cancelled)
                return await run.lead(tree, shape)

        run = self._launch(session_id, work, shape)
        return run

    def check(
        self, agent: Entry, prompt: str, *, output: Any = None, **options: Unpack[StartOptions]
    ) -> None:
        """Raise what `start` would, and run nothing."""
        self._prepare(agent, prompt, shape_of(output), options)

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
        shape = shape_of(output)
        options: StartOptions = {"approver": approver, "deps": deps}

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            async with open_journal(self.store, session, emit, None) as journal:
                answers = answers_to(journal.session, decisions or {})
                router = self._equipment.router(journal.session.spec, model, deps)
                run.expect(router.spec.output_schema)
                if not cancelled.is_set():  # a run can be closed even if it can't go on
                    self._equipment.check(router)
                await reopen_run(journal, answers, budget)
                tree = self._equipment.tree(router, journal, options, cancelled)
                return await run.lead(tree, shape)

        run = self._launch(session, work, shape)
        return run

    async def approvals(self, session: str) -> list[Approval]:
        """What waits for a human in a session, from any process that shares the store."""
        return Session(await self.store.read(session)).approvals

    def apply(self, proposal: Proposal | str, *, deps: Any = None, run_id: str = "") -> Run[str]:
        """Carry out a proposal, or the one with this id: once, and unless a rule now denies it."""
        from .patterns.proposals import spec_for_applying

        key, session, turn = self._turn_for(proposal)

        async def work(emit: Emit, cancelled: asyncio.Event) -> Result:
            async with turn, open_journal(self.store, session, emit, None) as journal:
                router = self._equipment.router(spec_for_applying(journal.session, key))
                self._equipment.check(router)
                prompt = UserMessage([Text(f"Apply the proposal {key}.")])
                await begin_run(journal, router.spec, prompt, run_id)
                tree = self._equipment.tree(router, journal, {"deps": deps}, cancelled)
                return await run.lead(tree, None)

        run = self._launch(session, work, None)
        return run

    async def drop(self, proposal: Proposal | str) -> None:
        """Use a proposal up without carrying it out."""
        from .patterns.proposals import drop

        key, session, turn = self._turn_for(proposal)
        async with turn, open_journal(self.store, session, lambda _: None, None) as journal:
            await drop(journal, key)

    async def send(self, session: str, text: str, *, follow_up: bool = False, id: str = "") -> str:
        """Steer a run in any process that shares the store, or queue a follow-up. Gives an id.

        Messages that are given the same `id`, of up to 64 letters and digits, are read once.
        """
        await self.store.read(session)
        return await self._send(session, text, follow_up, id)

    @asynccontextmanager
    async def revisit(
        self, session: str, emit: Emit = lambda _: None, *, model: str | None = None
    ) -> AsyncIterator[Agent]:
        """Hold an idle session, for a summary by its latest entry agent: on `model`, if given."""
        async with open_journal(self.store, session, emit, None) as journal:
            if not journal.session.run_id:
                raise InputError(f"Session {session} has had no run yet.", "Send a prompt first.")
            spec = journal.session.spec
            if model and (model := self._equipment.catalog.pinned(model)) != spec.model:
                spec = replace(spec, model=model, base_url=self._defaults.base_url_for(model))
            router = self._equipment.router(spec)
            tree = self._equipment.tree(router, journal, {}, asyncio.Event())
            tree.budget = Budget()
            yield Agent(tree, journal.session.main)
            await journal.sync()

    def context_window(self, model: str) -> int | None:
        """Of PROVIDER/ID in tokens, if it is known. The first call may load a list of models."""
        given = self._defaults.options.context_window
        if not isinstance(self._defaults.model, str | None):
            return given or getattr(self._defaults.model, "context_window", None)
        base_url, catalog = self._defaults.base_url_for(model), self._equipment.catalog
        try:
            window = catalog.window(catalog.pinned(model), base_url, given)
        except InputError:
            return given
        return window.tokens if window else None

    def sync(self, job: Callable[[Self], Awaitable[T]]) -> T:
        """Wait for async work, from a script, a notebook or any thread.

        As in `runtime.sync(lambda runtime: ask(runtime, "Hello"))`.
        """
        from .blocking import block_on

        # Connections belong to one event loop, and closing must not cancel other threads' runs.
        own = copy(self)
        own._equipment, own._runs = copy(self._equipment), set()
        own._equipment.catalog, own._applying = self._new_catalog(), WeakValueDictionary()
        own._equipment.catalog.learned = self._equipment.catalog.learned
        if source := self._equipment.source:
            own._equipment.source = source.unconnected()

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
        self._equipment.check_rules(policy, near_misses_only=near_misses_only)

    def tools_of(self, profile: Profile) -> dict[str, Tool]:
        """Those that it would get, less MCP servers'. Raises if it needs one that isn't here."""
        if fault := missing_tools(profile, self._equipment.tools, self._equipment.source):
            raise fault
        return offered_tools(profile, self._equipment.tools)

    def _prepare(
        self, agent: Entry, prompt: str | None, shape: Shape | None, options: StartOptions
    ) -> tuple[Router, UserMessage, Any]:
        """The last of the three is the extension's command that the prompt calls, if any."""
        model = options.get("model") or self._defaults.model
        own_model = None if isinstance(model, str) else model
        command = None
        if self.extensions:
            command = self.extensions.command_in(self._defaults.own_words(agent, prompt, options))
        if command:
            options["literal"] = True
        spec, prompt = self._defaults.spec(self._equipment, agent, prompt, shape, options)
        router = self._equipment.new_router(spec, own_model, options.get("deps"))
        taker = self._equipment.check(router)
        return router, first_message(prompt, options.get("attachments", ()), taker), command

    def _turn_for(self, proposal: Proposal | str) -> tuple[str, str, asyncio.Lock]:
        """Its id, its session, and a lock, since a session has one writer."""
        key = proposal if isinstance(proposal, str) else proposal.id
        session = key.rpartition("-")[0] or key
        return key, session, self._applying.setdefault(session, asyncio.Lock())

    async def _send(self, session: str, text: str, follow_up: bool, id: str = "") -> str:
        if self.extensions and (command := self.extensions.command_in(text)):
            text = await self.extensions.expand(*command)
        else:
            text = expand_command(text, self.roots)
        return await send(self.store, session, text, follow_up=follow_up, id=id)

    def _launch(self, session: str, work: Work, shape: Shape | None) -> Run[Any]:
        run: Run[Any] = Run(session, work, partial(self._send, session), shape)
        self._runs.add(run)
        run.task.add_done_callback(lambda _: self._runs.discard(run))
        return run

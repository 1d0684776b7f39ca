"""Running a case: the real agents, tools and gate, in a scratch workspace."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from ...blocking import block_on
from ...engine.starting import Entry, Place
from ...errors import InputError, did_you_mean
from ...events import Result
from ...options import Options
from ...permissions.policy import Policy
from ...resources.code_root import CodeRoot
from ...resources.profile import Profile
from ...resources.root import Root
from ...resources.team import find_profile
from ...runtime import Runtime
from ...tools.builtin import BUILTIN_NAMES, builtin
from ...tools.contract import Tool
from . import Case
from .expectations import Failure
from .players import Human, Player, ScriptPlayer
from .recording import ReplayPlayer, read_recording, write_recording
from .scratch import Scratch, bare_environment, environment, scratch_space
from .stubs import SERVICES, with_stubs
from .trace import Trace

if TYPE_CHECKING:
    from .live import Live

T = TypeVar("T")
_NAME_ONE = "Give the case an 'agent'."
_OF_GRAPHS = ("memory", "send_message")


@dataclass(frozen=True, slots=True)
class Verdict:
    """How one run of a case went."""

    case: Case
    failures: list[Failure]
    result: Result | None
    """None if the run could not start."""
    seconds: float

    @property
    def passed(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        path = self.case.path
        path = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return "\n".join(f"{path}:{line}: {message}" for line, message in self.failures)


class Bench:
    """Runs cases, one at a time: each takes over the process's folder and environment.

    Args:
        roots: With `agents`, `tools`, `policy`, `options` and all others, as for `Runtime`.
        agent: The entry agent of a case that names none, or a function that finds it.
        project: The folder that a recording should not name; by default the current one.
    """

    def __init__(
        self,
        *roots: Place | Root,
        agent: str | Callable[[], str] | None = None,
        agents: Iterable[Profile] = (),
        tools: Iterable[Callable[..., Any]] = (),
        policy: Policy | None = None,
        options: Options | None = None,
        project: Place = ".",
        **settings: Any,
    ) -> None:
        self._roots = [root if isinstance(root, Root) else Root(root) for root in roots]
        self._agent, self._agents, self._settings = agent, list(agents), settings
        self._visible = [CodeRoot(self._agents), *self._roots]
        self._tools = {Tool.of(function).name.lower(): function for function in tools}
        self._policy = policy or Policy()
        # A summary would make what the model sees depend on which model it is.
        self._options = replace(options or Options(), compaction=False)
        self._project = Path(os.path.abspath(project))
        outside = [root.path for root in self._roots if not root.path.is_relative_to(self._project)]
        self._places = {f"root-{number}": str(path) for number, path in enumerate(outside, 1)}
        self._places |= {"home": os.path.expanduser("~"), "project": str(self._project)}

    def check(self, case: Case) -> Result:
        """Run it offline, and raise `AssertionError` unless it passes."""
        __tracebackhide__ = True
        self.validate(case)
        verdict = block_on(self.run(case))
        if verdict.result is None or not verdict.passed:
            raise AssertionError(str(verdict))
        return verdict.result

    def validate(self, case: Case, live: "Live | None" = None) -> None:
        """Raise `InputError` for whatever is wrong with the case itself. It runs nothing."""
        self._entry(case)
        tools = with_stubs(self._tools, case)
        if case.replies is None and live is None:
            read_recording(case)
        extensions = self._settings.get("extensions", ())
        added = {Tool.of(f).name.lower(): f for each in extensions for f in each.tools}
        known = [*BUILTIN_NAMES, *SERVICES, *_OF_GRAPHS, *tools, *added]
        for pattern in case.expect.never:  # a misspelt name would hold for ever
            if (name := pattern.names["tool"]) not in known:
                raise pattern.node.fault(f"There is no tool '{name}'.", did_you_mean(name, known))
            function = tools.get(name) or added.get(name)
            if pattern.arguments and (function or name not in SERVICES):
                tool = Tool.of(function) if function else builtin(name)
                pattern.arguments.fields(*tool.signature.schema["properties"])
            if name := pattern.names.get("agent", ""):
                _at(case, "expect", lambda: find_profile(name, self._visible))
        if case.policy.allow or case.policy.deny:
            runtime = Runtime(tools=tools.values(), extensions=extensions, env={})
            _at(case, "policy", lambda: runtime.check_rules(case.policy))

    async def run(self, case: Case, live: "Live | None" = None, *, record: bool = False) -> Verdict:
        """With `live`, on a real model. `record` then saves its replies, if the case passes."""
        began, secrets = time.perf_counter(), live.catalog.secrets if live else ()
        with scratch_space(self._places, secrets) as scratch:
            trace = Trace(scratch.portable)
            if live:
                from .live import LivePlayer

                player: Player = (recorder := LivePlayer(case, trace, scratch, live))
            else:
                kind = ReplayPlayer if case.replies is None else ScriptPlayer
                player = kind(case, trace, scratch)
            human = Human(case, scratch)
            try:
                result = await self._play(player, human, live, record)
            except InputError as error:
                stub = any(name in error.cause for name in SERVICES)
                fix = "In a case, give its result under 'stubs'." if stub else error.fix
                failure = Failure(case.line, f"The run can't start: {error.cause} {fix}")
                return Verdict(case, [failure], None, time.perf_counter() - began)
            failures = _failures(case, player, human, result)
        if live and record and not failures:
            if recorder.unanswered:
                failures = [Failure(case.line, "A model request failed, so nothing was recorded.")]
            else:
                write_recording(case, recorder.conversations)
        return Verdict(case, failures, result, time.perf_counter() - began)

    async def _play(
        self, player: Player, human: Human, live: "Live | None", record: bool
    ) -> Result:
        case, scratch = player.case, player.scratch
        _write_files(case, scratch)
        own = {"TMPDIR": str(scratch.folder)} | case.env
        env = bare_environment(scratch.home, self._options.pass_env) | own
        tools, policy = with_stubs(self._tools, case), self._policy_for(case)
        if live and not record:  # a replay could not reach them
            from ...integrations import host_tools

            tools = {Tool.of(service).name: service for service in host_tools(live.env)} | tools
        may_confine = policy.confine_all or policy.mode in ("acceptEdits", "propose")
        settings: dict[str, Any] = {"models": live.models if live else None, **self._settings}
        settings["resolve"] = player.intercept(settings.get("resolve"))
        runtime = Runtime(
            *self._roots,
            agents=map(player.without_region, self._agents),
            tools=tools.values(),
            model=player,
            policy=policy,
            options=replace(self._options, pass_env=(*self._options.pass_env, *case.env)),
            approver=human,
            store=player.trace,
            checkpoints=scratch.folder / "checkpoints" if may_confine else None,
            cwd=scratch.workspace,
            # The runtime keeps the keys that it knows out of tools' results.
            env=(_keys_of(live) if live else {}) | env,
            **settings,
        )
        # A cloud's library finds its credentials through the process's own environment.
        with environment({**os.environ, **case.env} if live else env):
            async with runtime:
                entry, prompt = self._entry(case), scratch.local(case.prompt)
                run = runtime.start(entry, prompt, output=case.output_schema, budget=case.budget)
                scratch.session = run.session_id
                return await run

    def _policy_for(self, case: Case) -> Policy:
        ours, its = self._policy, case.policy
        mode = its.mode if case.states_mode else ours.mode
        allow, deny = (*ours.allow, *its.allow), (*ours.deny, *its.deny)
        return replace(ours, mode=mode, allow=allow, deny=deny)

    def _entry(self, case: Case) -> Entry:
        if case.graph:
            return _at(case, "graph", lambda: self._graph(case))
        if not case.agent and callable(self._agent):
            try:
                self._agent = self._agent()
            except InputError as error:
                raise case.fault(str(error).partition(" Choose")[0], _NAME_ONE) from None
        name = case.agent or self._agent or self._only_agent()
        if not isinstance(name, str):
            raise case.fault("There is no entry agent.", _NAME_ONE)
        _at(case, "agent", lambda: find_profile(name, self._visible))
        return name

    def _graph(self, case: Case) -> Entry:
        from ...patterns.graph import load_graph

        is_path = "/" in case.graph or case.graph.lower().endswith((".yaml", ".yml"))
        graph = load_graph(case.path.parent / case.graph if is_path else case.graph, self._roots)
        graph.find_agents(self._visible)
        return graph

    def _only_agent(self) -> str | None:
        if self._roots and self._roots[0].entry:
            return self._roots[0].entry
        names = [profile.name for root in self._visible for profile in root.profiles]
        return names[0] if len(names) == 1 else None


def _failures(case: Case, player: Player, human: Human, result: Result) -> list[Failure]:
    """Causes first. Once the run has been cut short, the rest would only be consequences."""
    scripted = isinstance(player, ScriptPlayer)
    if player.faults and not scripted:
        return player.faults
    failures = [*case.expect.surprises(player.trace, scripted=scripted), *player.faults]
    if player.faults:
        return failures
    unmet = case.expect.unmet(player.trace, result, player.scratch)
    return [*failures, *unmet, *human.left_over(), *player.left_over()]


def _write_files(case: Case, scratch: Scratch) -> None:
    for name, text in case.files.items():
        path = scratch.workspace / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        except OSError as error:
            raise InputError(f"'{name}' can't be written: {error.strerror}.") from None


def _keys_of(live: "Live") -> dict[str, str]:
    return {name: text for name, text in live.env.items() if text.strip() in live.catalog.secrets}


def _at(case: Case, key: str, action: Callable[[], T]) -> T:
    """Gives an error the place in the case that led to it."""
    try:
        return action()
    except InputError as error:
        raise case.fault(str(error), key=key) from None

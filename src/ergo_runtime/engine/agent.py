"""What one agent of a run works with."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ..events import Notice
from ..permissions.gate import Gate
from ..permissions.rules import parse_rule
from ..providers.model import Request, ToolSpec
from ..resources.harness import system_prompt
from ..resources.profile import Profile
from ..sessions.session import PLAN_TOOL
from ..sessions.thread import Thread
from ..shapes import Shape
from ..tokens import Gauge
from ..tools.builtin import builtin
from ..tools.contract import Tool
from ..tools.source import Supply
from .offering import missing_tools, not_set_up, offered_tools, sourced
from .tree import Tree

MAX_ROSTER_CHARACTERS = 32_000
_SHORTEST_DESCRIPTION = 80


class Agent:
    """A thread of the log, with its profile's tools, prompt and model."""

    def __init__(self, tree: Tree, thread: Thread, shape: Shape | None = None) -> None:
        self.tree, self.thread = tree, thread
        self.member = tree.spec.team.members[thread.member]
        profile = self.member.profile
        self.choices = tree.router.choices(profile)
        self._gated: object = None
        self.tools = offered_tools(profile, tree.host_tools)
        self.opening = None if thread.id else tree.spec.opening
        if self.opening and self.opening.builtin:
            self.tools = {self.opening.tool: builtin(self.opening.tool)}
        if thread.start:
            self.tools = {name: builtin(name) for name in thread.start.tools} | self.tools
        schema = thread.start.output_schema if thread.start else tree.spec.output_schema
        # In another process, the recorded schema stands in for the type.
        self.shape = None if schema is None else shape or Shape(schema)
        self._planning = ""
        if tree.spec.plan and not thread.id:
            from ..tools.propose_plan import PLANNING

            self.tools |= {name: builtin(name) for name in (PLAN_TOOL, "todo")}
            self._planning = f"\n\n{PLANNING}"
        self._own = self.tools
        self._required = sourced(profile.tools, tree.host_tools)
        self._optional = sourced(profile.optional_tools, tree.host_tools)
        self._version: int | None = None
        self.request = self._offer({})
        self.gauge = Gauge(self.request, thread.stale)
        self.attempt = 0
        """The number of its latest request."""

    @property
    def needs_equipping(self) -> bool:
        if not (self._required or self._optional):
            return False
        source = self.tree.source()
        return self._version != (source.version if source else -1)

    async def equip(self) -> str | None:
        """Take the source's tools as they are now. Says why the agent can't start, if it can't."""
        tree, source, starting = self.tree, self.tree.source(), self._version is None
        self._version = source.version if source else -1
        denials = [parse_rule(rule) for rule in tree.spec.policy.deny]
        optional = [n for n in self._optional if not any(rule.names(n) for rule in denials)]
        supply = Supply({}, {}, [])
        if source:
            supply = await source.supply(self._required, optional, starting=starting)
        for name in not_set_up([*self._required, *optional], source):
            supply.unmet[name] = "No such MCP server is set up."
        lacking: dict[str, list[str]] = {}
        for name, cause in supply.unmet.items():
            if starting and name in self._required:
                return tree.scrub(f"'{self.thread.name}' can't start without {name}. {cause}")
            lacking.setdefault(cause, []).append(name)
        for cause, names in lacking.items():
            self._tell_once(f"Going on without {', '.join(names)}. {cause}")
        for note in supply.notes:
            self._tell_once(note)
        barred = [parse_rule(rule) for rule in self.member.profile.denials]
        request = self._offer(
            {
                name: tool
                for name, tool in supply.tools.items()
                if not any(rule.names_any_of(tool) for rule in barred)
            }
        )
        if request.tools != self.request.tools:  # or the encoded prefix is kept
            self.request = self.gauge.request = request
            self.gauge.restart(self.thread.stale if starting else len(self.thread.messages))
        return None

    @property
    def origin(self) -> tuple[str, tuple[str, ...], int]:
        """The fields that each of its events begins with."""
        return self.tree.journal.session.run_id, self.thread.agents, self.thread.id

    def tell(self, text: str) -> None:
        self.tree.journal.emit(Notice(*self.origin, self.tree.scrub(text)))

    def _tell_once(self, text: str) -> None:
        if text not in self.tree.told:
            self.tree.told.add(text)
            self.tell(text)

    def _offer(self, supplied: dict[str, Tool]) -> Request:
        """Set its tools, and give the request that offers them."""
        tree, profile = self.tree, self.member.profile
        self.tools = supplied | self._own
        if tree.spec.policy.mode == "propose":
            self.tools = {name: _for_proposing(tool) for name, tool in self.tools.items()}
        start = self.thread.start
        if not start or supplied or "subagent" in self.tools:  # these two follow the source
            system, specs = self._briefing()
        else:
            if (key := (self.thread.member, start.tools, start.instructions)) not in tree.briefings:
                tree.briefings[key] = self._briefing()
            system, specs = tree.briefings[key]
        return Request(
            agent=profile.name,
            system=system + self._planning,
            tools=specs,
            messages=self.thread.messages,
            thinking_level=profile.thinking_level,
            output_schema=self.shape.for_model if self.shape else None,
            session_id=tree.spec.cache_key or tree.journal.session.id,
            thread=self.thread.id,
        )

    def _briefing(self) -> tuple[str, list[ToolSpec]]:
        spec, profile = self.tree.spec, self.member.profile
        grants = profile.grants
        specs = [self._describe(tool, grants) for _, tool in sorted(self.tools.items())]
        if (start := self.thread.start) and start.instructions is not None:
            profile = replace(profile, instructions=start.instructions)
        return system_prompt(profile, specs, spec.cwd, spec.context, spec.skills), specs

    @property
    def gate(self) -> Gate:
        tree, session = self.tree, self.tree.journal.session
        if self._gated != (state := (session.planning, session.mode, session.allowed)):
            self._gated = state
            profile, env = self.member.profile, tree.child_env
            self._gate = Gate(tree.policy, tree.workspace, profile, tree.can_confine, env)
        return self._gate

    def _describe(self, tool: Tool, grants: Mapping[str, Sequence[str]]) -> ToolSpec:
        description = tool.signature.description or tool.name
        if "*" not in (scope := grants.get(tool.name, "*")):
            description += f"\n\nYou have this tool only for: {', '.join(scope)}"
        if tool.name == "subagent":
            members = self.tree.spec.team.members
            profiles = [
                members[place].profile for _, place in sorted(self.member.delegates.items())
            ]
            ready = [
                p
                for p in profiles
                if not missing_tools(p, self.tree.host_tools, self.tree.source())
            ]
            description += f"\n\nThe agents:\n{_roster(ready)}"
        return ToolSpec(tool.name, description, tool.signature.schema)


def _for_proposing(tool: Tool) -> Tool:
    """The gate may find that a shell command only reads. No other such tool can ever run."""
    return tool if tool.tier in ("read_only", "reversible") or tool.name == "bash" else tool.inert()


def _roster(profiles: list[Profile]) -> str:
    """It is sent with every request, so the more agents there are, the less is said of each."""
    room = MAX_ROSTER_CHARACTERS // max(len(profiles), 1)
    if room < _SHORTEST_DESCRIPTION:
        return ", ".join(profile.name for profile in profiles)
    lines = (f"- {profile.name}: {' '.join(profile.description.split())}" for profile in profiles)
    return "\n".join(line if len(line) <= room else f"{line[:room]}…" for line in lines) or "(none)"

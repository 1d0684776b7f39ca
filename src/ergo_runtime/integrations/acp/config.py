"""How to start an external agent, and the root in which it is found like any other."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import InputError
from ...resources.code_root import CodeRoot
from ...resources.profile import Profile, name_key
from ...sessions.entries import RunSpec
from ...tools.environment import KEY_NAME, VARIABLE
from ...written_keys import keys_among, masked

OUTSIDE_THE_GATE = (
    "Its own process is outside Ergo's gate and sandbox: it can read, change and send whatever "
    "you can. Only what it asks Ergo to do passes the gate."
)
KINDS = (
    *("read", "edit", "delete", "move", "search", "execute", "think", "fetch"),
    *("switch_mode", "other"),
)

# With no `_`, a rule such as `permit_a_*` can't cover another agent.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]{0,39}")
_SHORTEST_SECRET = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class ExternalAgent:
    """A program that speaks the Agent Client Protocol on its standard input and output."""

    command: str
    args: Sequence[str] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """On top of the allowlisted environment. `${VAR}` is filled in from the runtime's."""
    workspace_root: str = "."
    """From the run's working folder."""
    description: str = ""
    auth_method: str | None = None
    """The way to sign in, if it offers several."""
    mcp_servers: Sequence[str] = ()
    """Those of the runtime's that it is given, with their credentials."""

    def __post_init__(self) -> None:
        if isinstance(self.args, str) or isinstance(self.mcp_servers, str):
            raise InputError("An external agent's args and MCP servers are lists.", "Give a list.")
        if not self.command.strip():
            raise InputError("An external agent's command is empty.", "Name its program.")
        words = (self.command, *self.args, *self.env, *self.env.values(), self.workspace_root)
        if any("\0" in word for word in words) or any("=" in name for name in self.env):
            cause = "An external agent's settings hold a NUL, or a variable's name holds '='."
            raise InputError(cause, "Take it out.")

    def environment(self, host: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
        """Its own variables, and what looks like a key in them or in its arguments."""
        named = []

        def fill(found: re.Match[str]) -> str:
            if not (value := host.get(found[1], "")) and found[2] is None:
                cause = f"The external agent '{self.command}' needs {found[1]}, which is not set."
                raise InputError(cause, "Set it, or take it out of the agent's env.")
            named.append((found[1], value))
            return value or found[2]

        own = {name: VARIABLE.sub(fill, value) for name, value in self.env.items()}
        pairs = [*named, *own.items()]
        keys = [*keys_among(self.args), *(v for n, v in pairs if KEY_NAME.search(n))]
        return own, [key for key in keys if len(key) >= _SHORTEST_SECRET]


class ExternalRoot(CodeRoot):
    """`source` is the file that names them."""

    def __init__(
        self, agents: Mapping[str, ExternalAgent], source: str = "<code>", *, trusted: bool = True
    ) -> None:
        super().__init__(())
        self.source, self.trusted = source, trusted
        self.external: dict[str, ExternalAgent] = {}
        for name, agent in agents.items():
            self.add(name, agent)

    def add(self, name: str, agent: ExternalAgent) -> None:
        if not _NAME.fullmatch(name):
            fix = "Use up to 40 ASCII letters, digits and '-'."
            raise InputError(f"'{name}' can't be an external agent's name.", fix)
        if name_key(name) in self.agents.usable:
            raise InputError(f"Two external agents are called '{name}'.", "Rename one of them.")
        # A run records its profiles, so the environment and whatever may be a key stay out of it.
        profile = self.agents.usable[name_key(name)] = Profile(
            name=name,
            description=agent.description or "An external agent, with its own model and tools.",
            instructions="",
            external=shlex.join([agent.command, *masked(agent.args)]),
            path=f"{self.source}#{name}",
        )
        self.external[profile.path] = agent


def check_mode(profile: Profile, spec: RunSpec) -> None:
    """These promise that nothing happens unseen, which nobody can say of another program."""
    if spec.policy.inside_only:
        cause = f"'{profile.name}' is an external agent, which can't be kept inside the workspace."
        raise InputError(cause, "Use another agent.")
    plans_first = spec.plan and profile is spec.team.members[spec.team.entry].profile
    if plans_first or spec.policy.mode in ("plan", "propose"):
        when = "before a plan is accepted" if plans_first else f"in {spec.policy.mode} mode"
        cause = f"'{profile.name}' can't be started {when}: its own process is outside the gate."
        raise InputError(cause, "Use another mode, or another agent.")


def start_tool(name: str) -> str:
    return f"start_{name}"


def permit_tool(name: str, kind: str) -> str:
    return f"permit_{name}_{kind}"


def rule_names(path: str) -> list[str]:
    """What a rule can name for the agent whose profile has this path."""
    name = path.rpartition("#")[2]
    return [start_tool(name), *(permit_tool(name, kind) for kind in KINDS)]

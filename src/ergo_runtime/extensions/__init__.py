"""What the author of an extension works with. Hooks get and give plain data."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

from ..permissions.policy import Tier
from ..providers.model import Model

if TYPE_CHECKING:
    from typing_extensions import TypeVar as TypeVarWithDefault

    Deps = TypeVarWithDefault("Deps", default=Any)
else:
    Deps = TypeVar("Deps")
T = TypeVar("T")
Answer: TypeAlias = T | Awaitable[T | None] | None
"""A hook may be sync or async. None leaves things as they are."""


@dataclass(frozen=True, slots=True)
class Ask:
    """Put the call to a human, even if the gate would run it."""

    # Lets another copy of the core recognise the answer.
    __ergo_action__: ClassVar[str] = "ask"
    reason: str


@dataclass(frozen=True, slots=True)
class Deny:
    """A guard's refusal. It holds in every mode, and over allow rules."""

    __ergo_action__: ClassVar[str] = "deny"
    reason: str


@dataclass(frozen=True, slots=True)
class Scope(Generic[Deps]):
    """Where a hook is called from."""

    session_id: str
    agents: tuple[str, ...]
    """The chain from the entry agent to the one at work."""
    cwd: str
    deps: Deps


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    tool: str
    arguments: dict[str, Any]
    """A copy of what the tool gets, as JSON values."""
    tier: Tier


@dataclass(frozen=True, slots=True)
class Output:
    text: str
    is_error: bool
    images: int


@dataclass(frozen=True)
class Conversation:
    """What is about to be sent to a model."""

    model: str
    """PROVIDER/ID."""
    system: str
    tools: tuple[str, ...]
    _copy: Callable[[], Any] = field(repr=False)

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """A copy in the shape that the log has, made on first use."""
        return list(self._copy())


@dataclass(slots=True)
class Activity:
    """An agent's work, a model's reply with its retries, or a tool's run. Keys are blanked out."""

    kind: Literal["agent", "program", "request", "summary", "sampling", "call"]
    name: str
    """The agent, the tool or PROVIDER/ID. After a fallback, the model that was asked last."""
    scope: Scope
    input: Callable[[], Any] = field(repr=False)
    """Copies the task, the arguments, or `system` and `messages`, as JSON values."""
    id: str = ""
    """Of a call."""
    status: str = "running"
    """At the end, one of a run's states. The fields below are set by then too."""
    output: Any = None
    """Text, or a model's message as JSON values. A tool's has passed `after_call`."""
    error_type: str = ""
    """A code or a class name, which quotes nothing."""
    error: str = ""
    attempts: int = 0
    """The requests that were sent."""
    server: tuple[str, int] | None = None
    """The model's host and port."""


class Extension(Generic[Deps]):
    """Trusted code that adds to a runtime. Set or override what you need.

    One object serves all runs at once. Each hook but `watch` is a guard: if it raises, takes too
    long or returns what it may not, that counts as `Deny`. A sync guard runs in a thread.
    """

    __ergo_extension__: ClassVar[bool] = True

    name: str = ""
    """Recorded with each run, which then can't go on without it. By default, the class's name."""
    timeout: float = 30
    """Seconds for each call of a hook or a command."""
    tools: Sequence[Callable[..., Any]] = ()
    """Functions marked with `@tool`, for the profiles that name them."""
    providers: Mapping[str, Callable[[str], Model]] = {}
    """For each PROVIDER, a function from ID to a model."""
    commands: Mapping[str, Callable[[str], str | Awaitable[str]]] = {}
    """For each `/name`, a function from the rest of the line to the prompt."""
    secrets: Sequence[str] = ()
    """Its own keys, to be blanked out like the providers'."""

    def before_run(self, scope: Scope[Deps], prompt: str) -> Answer[str | Deny]:
        """Before anything is stored. Text is added to the instructions of all the run's agents."""
        return None

    def before_request(self, scope: Scope[Deps], conversation: Conversation) -> Answer[Deny]:
        """Before each request to a model, among them retries, fallbacks and summaries."""
        return None

    def before_call(self, scope: Scope[Deps], call: Call) -> Answer[Ask | Deny]:
        """Whenever the gate has judged a call and not denied it, so again after an approval."""
        return None

    def after_call(self, scope: Scope[Deps], call: Call, output: Output) -> Answer[str | Deny]:
        """Before the log or the model gets a tool's result. Text replaces it."""
        return None

    def before_compaction(self, scope: Scope[Deps], old: Conversation) -> Answer[str | Deny]:
        """Before messages are summarised. Text tells the model what to keep."""
        return None

    def after_compaction(self, scope: Scope[Deps], summary: str) -> Answer[str | Deny]:
        """Before a summary is stored. Text replaces it."""
        return None

    def watch(
        self, activity: Activity
    ) -> AbstractContextManager[object] | AbstractAsyncContextManager[object] | None:
        """A context that is open, in the same task, while the activity lasts. It only observes."""
        return None

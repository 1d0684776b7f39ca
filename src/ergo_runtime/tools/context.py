"""What a tool may know of the run that calls it."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar, overload

from ..errors import Declined, RunFailed
from ..events import Question
from ..messages import AssistantMessage, Message, Usage
from ..permissions.workspace import Workspace
from ..providers.model import Request
from ..shapes import Misfit, Shape, shape_of
from ..status import Outcome
from ..text import json_text, json_value, well_formed

if TYPE_CHECKING:
    from typing_extensions import TypeForm
    from typing_extensions import TypeVar as TypeVarWithDefault

    from ..patterns.graph.sharing import Memory
    from ..sessions.entries import Seat
    from ..sessions.thread import Thread

    Deps = TypeVarWithDefault("Deps", default=Any)
else:
    Deps = TypeVar("Deps")
T = TypeVar("T")

MAX_ANSWERS = 10
"""To one question. An approver that is code may never learn."""


class Asking(Protocol):
    async def __call__(self, question: Question, *, live: bool = False) -> Any:
        """`live` is for a call that may have had an effect: it is declined, and never paused."""


class Task(NamedTuple):
    """A job for a delegate."""

    key: int | str
    """Unique within the call. When the call is started again, it finds the job's thread."""
    agent: str
    text: str
    shape: Shape | None = None
    tools: tuple[str, ...] = ()
    """Further tools of the runtime's own. Only a graph or a `Table` gives these."""
    seat: "Seat | None" = None


@dataclass(slots=True, eq=False, repr=False)
class ToolContext(Generic[Deps]):
    """A tool gets this by annotating a parameter with it. The model never sees that parameter."""

    # Lets another copy of the core recognise the annotation.
    __ergo_context__: ClassVar[bool] = True

    workspace: Workspace
    agents: tuple[str, ...]
    """The chain from the entry agent to the caller."""
    idempotency_key: str
    """The same whenever this call is run again, and different for every other call."""
    progress: Callable[[str], None]
    """Shows output while the tool runs. It may be called from any thread."""
    env: Mapping[str, str]
    """The environment for child processes, which holds no keys."""
    may_visit: Callable[[str], bool]
    """Whether a search may show this resolved path: it is neither secret nor denied."""
    may_write: Callable[[str], bool]
    """Whether `write` would not be denied this path. For a tool that names its own files."""
    _thread: "Thread"
    seen_files: Mapping[str, str]
    """For each resolved path, its digest when the caller or an approver last saw it."""
    cleanup: AsyncExitStack
    """Unwound when the run ends or pauses."""
    delegate: Callable[[Sequence[Task]], Awaitable[list[tuple[str, Outcome]]]]
    """Runs the tasks at once. Gives each child's log reference and outcome."""
    put_question: Asking
    """Gives a human's answer, or raises `Declined`. With nobody attached, the run pauses."""
    ask_model: Callable[[Request, int], Awaitable[AssistantMessage]]
    """The caller's model, on the run's budget. It hangs up after that many characters."""
    charge: Callable[[str, float | None, Usage | None], Awaitable[None]]
    """Adds a paid request to the run's sums and budget: its model or service, dollars, tokens."""
    deps: Deps
    """What the host gave the runtime or the run."""
    note: Callable[[str, Any], Awaitable[None]]
    """Keeps JSON data of some kind in the log."""
    notes: Mapping[str, Sequence[Any]]
    """What any call in this run has noted, by kind, the oldest first."""
    memory: "Memory | None" = None
    """The host's storage for shared memory, if it has one."""
    seat: "Seat | None" = None
    """The caller's place on a message bus."""
    parallel: bool = True
    """Whether the run lets work overlap."""
    todos: Sequence[Mapping[str, Any]] = ()
    """The caller's checklist."""
    confined: bool = False
    """The gate let this command run only in the sandbox."""
    is_hidden: Callable[[str], bool] = lambda _: True
    """Whether the sandbox must hide this resolved path."""
    is_locked: Callable[[str], bool] = lambda _: True
    """Whether the sandbox must keep this resolved path from changing."""
    may_save: bool = True
    """Whether output that is too long for a result may be kept in a temporary file."""
    partial_output: str = ""
    """Set this before a cancellation leaves the tool, and it is kept in the call's result."""
    _steps: int = 0

    @property
    def messages(self) -> Sequence[Message]:
        """The caller's conversation so far, with the results that this reply's calls have given."""
        results = (slot.result for slot in self._thread.calls.values() if slot.result)
        return [*self._thread.messages, *results]

    @overload
    async def ask(self, prompt: str) -> str: ...
    @overload
    async def ask(self, prompt: str, output: "TypeForm[T]") -> T: ...
    @overload
    async def ask(self, prompt: str, output: Any) -> Any: ...
    async def ask(self, prompt: str, output: Any = str) -> Any:
        """Ask a human for a value of this type. Raises `Declined` if they won't say.

        With nobody attached the run pauses. Once it is answered the tool starts from the top,
        and gets the answers that it already has at once.
        """
        shape = shape_of(output)
        schema = shape.schema if shape else {"type": "string"}
        problem = ""
        for _ in range(MAX_ANSWERS):
            answer = await self.put_question(Question(well_formed(prompt), schema, problem))
            try:
                return shape.value(json_text(answer)) if shape else answer
            except Misfit as fault:  # the type's own validator, which no schema shows
                problem = str(fault)
        raise Declined(f"None of {MAX_ANSWERS} answers could be taken. The last: {problem}")

    @overload
    def run(self, agent: str, task: str, *, key: str = "") -> Coroutine[Any, Any, str]: ...
    @overload
    def run(
        self, agent: str, task: str, output: "TypeForm[T]", *, key: str = ""
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def run(
        self, agent: str, task: str, output: Any, *, key: str = ""
    ) -> Coroutine[Any, Any, Any]: ...
    def run(
        self, agent: str, task: str, output: Any = str, *, key: str = ""
    ) -> Coroutine[Any, Any, Any]:
        """A delegate's answer. Raises `RunFailed` if it gave none.

        After a pause or a crash, a step that has finished answers from the log. Steps are told
        apart by the order of these calls or, where that order may vary, by their `key`.
        """
        return self.answer(Task(self.step_key(key), agent, task, shape_of(output)))

    def once(
        self, work: Callable[[], Awaitable[Any]], *, key: str = ""
    ) -> Coroutine[Any, Any, Any]:
        """A step of plain code, such as a draw of lots. Its JSON result is kept for a replay."""
        kind = f"once:{self.idempotency_key.rpartition(':')[2]}:{self.step_key(key)!r}"

        async def step() -> Any:
            if kind not in self.notes:
                await self.note(kind, await work())
            return json_value(self.notes[kind][0])

        return step()

    def step_key(self, key: str = "") -> int | str:
        self._steps += not key
        return key or self._steps

    async def together(self, *steps: Coroutine[Any, Any, T]) -> list[T]:
        """Their results, in order. Unlike `asyncio.gather`, it lets the rest go on at a pause."""
        from ..engine.delegation import side_by_side

        if self.parallel:
            return await side_by_side(steps)
        try:
            return [await step for step in steps]
        finally:
            for step in steps:
                step.close()

    async def answer(self, task: Task) -> Any:
        """`run`, for a task that is ready made."""
        ((_, outcome),) = await self.delegate([task])
        if outcome.status != "completed":
            cause = f"{task.agent} did not finish ({outcome.status}): {outcome.error}"
            raise RunFailed(cause, code=outcome.code or "")
        return task.shape.value(outcome.text) if task.shape else outcome.text

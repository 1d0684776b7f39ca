"""What a tool may know of the run that calls it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any, ClassVar

from ..events import Question
from ..messages import Message
from ..permissions.workspace import Workspace
from ..status import Outcome


@dataclass(slots=True)
class ToolContext:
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
    messages: Sequence[Message]
    """The caller's conversation so far, with the results that this reply's calls have given."""
    seen_files: Mapping[str, str]
    """For each resolved path, its digest when the caller or an approver last saw it."""
    cleanup: AsyncExitStack
    """Unwound when the run ends or pauses."""
    delegate: Callable[[Sequence[tuple[int, str, str]]], Awaitable[list[tuple[str, Outcome]]]]
    """Runs (number, agent, task) jobs at once. Gives each child's log reference and outcome."""
    put_question: Callable[[Question], Awaitable[Any]]
    """Gives a human's answer, or raises `Declined`. With nobody attached, the run pauses."""
    todos: Sequence[Mapping[str, Any]] = ()
    """The caller's checklist."""
    confined: bool = False
    """The gate let this command run only in the sandbox."""
    is_hidden: Callable[[str], bool] = lambda _: True
    """Whether the sandbox must hide this resolved path."""
    is_locked: Callable[[str], bool] = lambda _: True
    """Whether the sandbox must keep this resolved path from changing."""
    partial_output: str = ""
    """Set this before a cancellation leaves the tool, and it is kept in the call's result."""

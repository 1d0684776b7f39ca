"""Declaring a tool, and calling one."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from copy import copy
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, TypeVar, overload
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from ..errors import InputError, ToolError
from ..messages import Image, Text
from ..permissions.policy import TIERS, Tier
from ..text import json_text
from .signature import Signature

if TYPE_CHECKING:
    from .context import ToolContext

Function = TypeVar("Function", bound=Callable[..., Any])

_DECLARATION = "__ergo_tool__"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_SIGNATURES: WeakKeyDictionary[Callable[..., Any], Signature] = WeakKeyDictionary()
"""Worked out as a function is declared, for every runtime that then hosts it."""


class Reply(Struct, frozen=True):
    """A result with more than text. `details["seen"]` maps resolved paths to their digests."""

    content: list[Text | Image]
    is_error: bool = False
    details: dict[str, Any] | None = None


class Preview(Struct, frozen=True):
    """What an approver is shown, and the digests of the files that it was worked out from."""

    diff: str = ""
    seen: dict[str, str] = field(default_factory=dict)
    changes_nothing: bool = False
    """Then nobody is asked, and the call is not run."""


@overload
def tool(function: Function, /) -> Function: ...


@overload
def tool(
    *,
    tier: Tier = "irreversible",
    concurrent: bool | None = None,
    name: str | None = None,
    reads: str | None = None,
    writes: str | None = None,
    runs: str | None = None,
    preview: Callable[..., Preview | Awaitable[Preview]] | None = None,
    asks: bool = False,
) -> Callable[[Function], Function]: ...


def tool(function: Any = None, /, **declaration: Any) -> Any:
    """Offer a sync or async function to models. It stays an ordinary function.

    Args:
        tier: How much harm a call can do.
        concurrent: Whether calls may overlap others; by default only if it is `read_only`.
        name: The tool's name, if not the function's.
        reads: The parameter that holds a path it reads, for the gate to check.
        writes: The same for a path that it writes.
        runs: The parameter that holds a shell command, for rules to match.
        preview: Takes the same arguments, changes nothing, and says what the call would do.
        asks: It puts all its questions before it has any effect. So after a pause for an answer
            it may be started again, as one that is `read_only` may.
    """

    def declare(function: Any) -> Any:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            fix = "Put @tool, or @tool(tier=...), on a function or a bound method."
            raise InputError(f"{function!r} can't be a tool.", fix)
        if unknown := declaration.keys() - Tool.__init__.__annotations__.keys():
            fix = "The description is the docstring; see help(tool) for the options."
            raise InputError(f"@tool has no option '{unknown.pop()}'.", fix)
        if inspect.ismethod(function):  # which takes no attributes
            function = update_wrapper(partial(function), function)
        # Plain data, so that any copy of the core can host the function.
        setattr(function, _DECLARATION, declaration)
        Tool.of(function)  # a bad declaration fails here, not in mid-run
        return function

    return declare if function is None else declare(function)


class Tool:
    """A declared function, ready to be offered and called."""

    aliases: tuple[str, ...] = ()
    """Further names by which a rule or a profile can mean it."""
    likenesses: tuple[str, ...] = ()
    """Names that may mean it or another tool, and so count only for denying."""
    origin: str | None = None
    """Marks what stands behind it, if its name could pass to something else."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        tier: Tier = "irreversible",
        concurrent: bool | None = None,
        name: str | None = None,
        reads: str | None = None,
        writes: str | None = None,
        runs: str | None = None,
        preview: Callable[..., Preview | Awaitable[Preview]] | None = None,
        asks: bool = False,
    ) -> None:
        self.name = name or function.__name__
        if not _NAME.fullmatch(self.name):
            raise InputError(
                f"'{self.name}' can't be a tool's name.",
                "Use up to 64 ASCII letters, digits, '_' and '-'.",
            )
        if tier not in TIERS:
            raise InputError(f"'{tier}' is not a tier.", f"Use one of {', '.join(TIERS)}.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InputError(f"The tool '{self.name}' is a generator.", "Make it return a value.")
        self.tier = tier
        self.concurrent = tier == "read_only" if concurrent is None else concurrent
        self.reads, self.writes, self.runs = reads, writes, runs
        self.asks = asks or tier == "read_only"
        if function not in _SIGNATURES:
            _SIGNATURES[function] = Signature(function, self.name)
        self.signature = _SIGNATURES[function]
        for parameter in (reads, writes, runs):
            if parameter and parameter not in self.signature.schema["properties"]:
                raise InputError(f"The tool '{self.name}' has no parameter '{parameter}'.")
        self._function, self._preview = function, preview
        self._is_async = inspect.iscoroutinefunction(function)

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Tool":
        declaration = getattr(function, _DECLARATION, None)
        if declaration is None:
            name = getattr(function, "__name__", function)
            raise InputError(f"'{name}' is not a tool.", "Decorate the function with @tool.")
        return cls(function, **declaration)

    @property
    def wants_context(self) -> bool:
        return bool(self.signature.context_parameter or self.reads or self.writes)

    def paths_in(self, arguments: Mapping[str, Any]) -> list[tuple[str, bool]]:
        """Each path of a call, with whether it is written."""
        paths = []
        for parameter, writing in ((self.writes, True), (self.reads, False)):
            if parameter:
                value = arguments[parameter] or "."
                values = value if isinstance(value, (list, tuple, set)) else [value]
                paths += [(str(each), writing) for each in values]
        return paths

    def inert(self) -> "Tool":
        """A copy that can be offered, validated and previewed, but holds nothing to run."""
        return self.done_by(_nothing_to_run)

    def done_by(self, function: Callable[..., Any]) -> "Tool":
        """A copy that the gate judges alike. The function takes all the same parameters."""
        copied = copy(self)
        copied._function, copied._is_async = function, inspect.iscoroutinefunction(function)
        return copied

    async def call(self, arguments: dict[str, Any], context: "ToolContext | None") -> Reply:
        """Only the loop calls this, and only after the gate."""
        async with self._turn(arguments, context):
            value = await self._invoke(self._function, self._is_async, arguments, context)
        if isinstance(value, Reply):
            return value
        if value is not None and not isinstance(value, str):
            value = json_text(value)
        return Reply([Text(value or "")])

    async def preview(
        self, arguments: dict[str, Any], context: "ToolContext | None"
    ) -> Preview | None:
        if self._preview is None:
            return None
        async with self._turn(arguments, context):
            preview: Preview = await self._invoke(self._preview, False, arguments, context)
        return preview

    def _turn(
        self, arguments: dict[str, Any], context: "ToolContext | None"
    ) -> AbstractAsyncContextManager[None]:
        if context and context.workspace.inside_only and (self.reads or self.writes or self.runs):
            from .turns import turn

            return turn(self, arguments, context.workspace)
        return nullcontext()

    async def _invoke(
        self,
        function: Callable[..., Any],
        is_async: bool,
        arguments: dict[str, Any],
        context: "ToolContext | None",
    ) -> Any:
        if self.signature.context_parameter:
            arguments = {**arguments, self.signature.context_parameter: context}
        if is_async:
            return await function(**arguments)
        from ..concurrency import in_thread

        value = await in_thread(lambda: function(**arguments))
        # A plain decorator around an async function hides that it is one.
        return await value if inspect.isawaitable(value) else value


def _nothing_to_run(*_: object, **__: object) -> None:
    raise ToolError("This run can only propose that call.")

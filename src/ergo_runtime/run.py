"""The handle on a run: iterate over it for events, or await it for the result."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from .engine.advance import advance
from .engine.tree import Tree
from .errors import InputError, RunPaused
from .events import Event, Result
from .permissions.policy import Mode, Policy
from .sessions.opening import change_mode
from .shapes import Shape

Emit = Callable[[Event], None]
Work = Callable[[Emit, asyncio.Event], Coroutine[Any, Any, Result]]


if TYPE_CHECKING:
    from typing_extensions import TypeVar as TypeVarWithDefault

    Output = TypeVarWithDefault("Output", default=Any)
else:
    Output = TypeVar("Output")


class Run(Generic[Output]):
    """A run under way. Await it for its `Result`, or iterate over it for its events."""

    def __init__(
        self,
        session_id: str,
        work: Work,
        send: Callable[[str, bool], Awaitable[str]],
        shape: Shape | None,
    ) -> None:
        if asyncio._get_running_loop() is None:
            fix = "Call this from async code, or use run_sync() or sync()."
            raise InputError("A run needs an event loop.", fix)
        self._shape = shape
        self.session_id, self._send = session_id, send
        self._events: deque[Event] = deque()
        self._iterated = self._unwatched = False
        self._waiter: asyncio.Future[None] | None = None
        self._cancelled = asyncio.Event()
        self._tree: Tree | None = None
        self._suspended = False
        self._mode: Mode | None = None
        self._changing = asyncio.Lock()
        self.task = asyncio.create_task(work(self._emit, self._cancelled))
        self.task.add_done_callback(self._wake)

    def cancel(self) -> None:
        """End the whole tree and its processes. The result then has the status `cancelled`."""
        self._cancelled.set()

    def suspend(self) -> None:
        """Finish the requests and calls in flight, then stop, for any process to resume."""
        self._suspended = True
        if self._tree:
            self._tree.suspended = True

    async def set_mode(self, mode: Mode) -> None:
        """From the next call on, at every depth and after a pause. Never looser than it began."""
        self._mode = Policy(mode).mode
        async with self._changing:
            if self._tree:
                await change_mode(self._tree.journal, mode)

    async def lead(self, tree: Tree, shape: Shape | None) -> Result:
        """For the runtime, once it holds the session."""
        self._tree, tree.suspended = tree, self._suspended
        try:
            if self._mode:
                await self.set_mode(self._mode)
            return await advance(tree, shape)
        finally:
            async with self._changing:
                self._tree = None

    def expect(self, schema: dict[str, Any] | None) -> None:
        """The recorded one, for a run that goes on."""
        if schema is None and self._shape:
            raise InputError("The run was started without `output`.", "Resume it without, too.")
        if schema is not None and not self._shape:
            self._shape = Shape(schema)

    async def value(self) -> Output:
        """The answer, in the type that was asked for. Raises unless the run completes."""
        result = await self
        if result.status == "paused":
            raise RunPaused(result)
        result.raise_for_status()
        return cast(Output, self._shape.value(result.text) if self._shape else result.text)

    async def steer(self, text: str) -> str:
        """Send a message that the entry agent reads before its next request. Gives its id."""
        return await self._send(text, False)

    async def follow_up(self, text: str) -> str:
        """Send a message that the entry agent reads once it has answered. Gives its id."""
        return await self._send(text, True)

    def __await__(self) -> Generator[Any, None, Result]:
        return self._result().__await__()

    async def __aiter__(self) -> AsyncIterator[Event]:
        """For one consumer. The last event is the result."""
        self._iterated, self._unwatched = True, False
        while True:
            while self._events:
                yield self._events.popleft()
            if self.task.done():
                yield self.task.result()
                return
            self._waiter = asyncio.get_running_loop().create_future()
            await self._or_cancel(self._waiter)

    async def _result(self) -> Result:
        if not self._iterated:  # nobody is reading, so keep no events
            self._unwatched = True
            self._events.clear()
        await self._or_cancel(asyncio.shield(self.task))
        return self.task.result()

    async def _or_cancel(self, waiting: asyncio.Future[Any]) -> None:
        """A consumer that is cancelled takes the run with it."""
        try:
            await waiting
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.wait((self.task,))
            raise

    def _emit(self, event: Event) -> None:
        if not self._unwatched:
            self._events.append(event)
            if self._waiter is not None:
                self._wake()

    def _wake(self, _: object = None) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
        self._waiter = None

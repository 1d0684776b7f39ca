"""One conversation with an agent's process, on the SDK's connection."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from acp import RequestError
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from ...engine.agent import Agent
from .ledger import Ledger
from .pipes import Fault, Pipes
from .services import CANCELLED, Services
from .updates import Updates, parsed

M = TypeVar("M", bound=BaseModel)

_MAX_PENDING = 1000
_GRACE = 2.0


class Link:
    """Whatever ends the turn, in any of its tasks, is raised from `request`."""

    def __init__(
        self,
        agent: Agent,
        pipes: Pipes,
        root: str,
        updates: Updates,
        check_budget: Callable[[], None],
    ) -> None:
        self._agent, self._pipes, self._updates = agent, pipes, updates
        self._check_budget = check_budget
        self.ledger = Ledger(agent, updates.take_words)
        self._services = Services(agent, root, self.ledger, updates, self._spawn)
        self._in_order = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._serving = 0
        self._trouble: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._over, self._cancel_sent = False, asyncio.Event()
        self._asking: asyncio.Task[Any] | None = None
        self._connection = Connection(self._handle, pipes)
        self.session = ""

    async def request(self, method: str, params: dict[str, Any], answer: type[M]) -> M:
        """Raises `RequestError` if the agent answers with one."""
        asking = self._asking = asyncio.create_task(self._connection.send_request(method, params))
        patience, clock = self._agent.tree.spec.options.idle_timeout, asyncio.get_running_loop()
        self._pipes.heard = clock.time()
        while not (asking.done() or self._trouble.done()):
            left = patience if self._serving else self._pipes.heard + patience - clock.time()
            if left <= 0:
                fix = "If it needs longer, raise --idle-timeout."
                self._pipes.fault = Fault(f"has sent nothing for {patience:g} seconds.", fix)
                raise self._pipes.fault
            waited: list[asyncio.Future[Any]] = [asking, self._trouble]
            await asyncio.wait(waited, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        async with self._in_order:  # the updates that came before the answer
            if self._trouble.done():
                raise self._trouble.result()
        try:
            return parsed(answer, asking.result() or {})
        except ConnectionError:
            raise self._pipes.fault or Fault("has closed its connection.") from None
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise Fault(
                f"gave {method} an answer that isn't ACP: {where}: {first['msg']}."
            ) from None

    async def finish(self) -> None:
        """The agent has answered. Its terminals end, so that their calls get their results."""
        self._over = True
        await self._services.end_terminals()
        if self._tasks and not self._agent.tree.asking.locked():
            await asyncio.wait(self._tasks, timeout=_GRACE)

    async def close(self) -> None:
        """If a prompt is under way, the agent is told, and has a moment to wind down."""
        self._over, asking = True, self._asking
        try:
            going = asking and not asking.done() and self.session and not self._pipes.fault
            if going:
                with suppress(ConnectionError):
                    cancel = {"sessionId": self.session}
                    await self._connection.send_notification("session/cancel", cancel)
            self._cancel_sent.set()
            if tasks := list(self._tasks):
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            await self._services.end_terminals()
            if going and asking:
                await asyncio.wait((asking,), timeout=_GRACE)
        finally:
            await self._connection.close()
            if asking:
                await asyncio.gather(asking, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A task of ours, since the agent can cancel the SDK's, and a call must get its result."""

        async def guarded() -> Any:
            try:
                return await work
            except (RequestError, ValidationError) as error:
                return error
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # a pause among them
                self._stop(error)
                return None

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before it began
        return task

    def _stop(self, error: BaseException) -> None:
        self._over = self.ledger.closed = True
        if not self._trouble.done():
            self._trouble.set_result(error)

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        if not isinstance(params, dict):
            params = {}
        ours = not self.session or params.get("sessionId", self.session) == self.session
        if is_notification:
            if method == "session/update" and ours and isinstance(params.get("update"), dict):
                await self._take(params["update"])
            return None
        if not ours:
            raise RequestError.session_not_found(str(params["sessionId"]))
        if self._serving >= _MAX_PENDING:
            self._stop(Fault(f"has over {_MAX_PENDING:,} requests open at once."))
        self._serving += 1
        try:
            answer = await self._serve(method, params)
        finally:
            self._serving -= 1
        if isinstance(answer, Exception):
            raise answer
        if answer is not None:
            return answer
        await self._cancel_sent.wait()  # or the agent would take it for a refusal, and go on
        if method == "session/request_permission":
            return CANCELLED
        raise RequestError.request_cancelled()

    async def _serve(self, method: str, params: dict[str, Any]) -> Any:
        """None if the turn is over."""
        async with self._in_order:
            if self._over:
                return None
            if not self._updates.listening:
                return RequestError.invalid_request({"details": "No prompt is under way."})
            task = self._spawn(self._services.serve(method, params))
        await asyncio.wait((task,))
        return None if task.cancelled() else task.result()

    async def _take(self, update: dict[str, Any]) -> None:
        async with self._in_order:
            try:
                await self._updates.take(update)
                if update.get("sessionUpdate") == "usage_update":
                    self._check_budget()
            except ValidationError:  # only something to show is lost
                pass
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                if isinstance(error, Fault):
                    self._pipes.fault = error
                self._stop(error)

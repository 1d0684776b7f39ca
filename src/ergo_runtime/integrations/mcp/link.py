"""One connection to one server, from its start to its end."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

import mcp_types as types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.inbound import find_invalid_x_mcp_header
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from pydantic import BaseModel

from ...errors import ToolError
from .answers import ELICIT, ROOTS, SAMPLE, capabilities, ended, roots
from .callers import Callers
from .content import Json
from .diagnosis import failure, unanswered
from .exchange import CURRENT, Exchange
from .failures import Failure, SessionLost
from .handshake import CLIENT, agree, follow_changes, is_current, stamped
from .links import Setting
from .streams import Inflow, child_streams

if TYPE_CHECKING:
    from mcp.shared.dispatcher import CallOptions

    from ...tools.processes import Child

_PROBE_SECONDS = 3
_CLOSING_SECONDS = 2

# We report each failure ourselves. Unhandled, the SDK's tracebacks would go to the terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Link:
    """The SDK's contexts must be left by the task that entered them, so a link has its own."""

    def __init__(self, setting: Setting, *, older: bool = False) -> None:
        """`older` skips the probe for a child, and means the SSE transport for a URL."""
        self._setting, self._config = setting, setting.config
        self._older = older or self._config.transport == "sse"
        self._offered = capabilities(self._config)
        self._callers, self._handshake = Callers(), Exchange(self._config.startup_timeout)
        self._settled, self._over = asyncio.Event(), asyncio.Event()
        self._child: Child | None = None
        self._inflow: Inflow | None = None
        self._ended = ""
        self.protocol, self.features = "", set[str]()
        self.may_be_older = False
        """It failed to start in a way that a server of an earlier kind would."""
        self.task = asyncio.create_task(self._live(), context=Context())

    @property
    def usable(self) -> bool:
        return bool(self.protocol) and not (self._over.is_set() or self.task.done())

    async def ready(self) -> None:
        await self._settled.wait()
        if not self.usable:
            raise Failure(self._ended)

    def close(self) -> None:
        """Its `task` is done once nothing is left of it."""
        if self.task.done() or self.task.cancelling():
            return
        if self._callers.open or not self._over.is_set():
            self._end("It was disconnected.")
            if self._callers.open or not self._settled.is_set():
                self.task.cancel()

    def clues(self) -> str:
        junk = " It wrote lines that are not MCP." if self._inflow and self._inflow.junk else ""
        lines = self._child.last_errors.splitlines()[-5:] if self._child else []
        return junk + ("\n  ".join(["\nIts standard error ends:", *lines]) if lines else "")

    def header_fault(self, schema: Json) -> str | None:
        """Why a tool with this schema can't be called here, if it can't."""
        matters = self._config.url and is_current(self.protocol)
        return find_invalid_x_mcp_header(schema) if matters else None

    async def request(
        self, method: str, params: Json, exchange: Exchange, schema: Json | None = None
    ) -> Json:
        """The result as it was sent. The SDK would refuse a whole list for one odd schema."""
        schema = schema if self._config.url else None
        params, headers = stamped(self.protocol, self._offered, method, params, schema)
        options: CallOptions = {"headers": headers} if self._config.url else {}
        if exchange.context:
            options["on_progress"] = exchange.progress
        is_call, sent, abandoned = method == "tools/call", False, True
        token = CURRENT.set(exchange)
        try:
            async with asyncio.timeout(exchange.timeout) as exchange.clock:
                await self._callers.turn_for(exchange)
                self._callers.open.append(exchange)
                sent, exchange.status = True, 0
                result = await self._dispatcher.send_raw_request(method, params, options)
            abandoned = False
            return result
        except TimeoutError:
            if not sent:
                raise Failure("It is busy with another run, so nothing was sent.") from None
            words = exchange.lateness() + self.clues()
            if self._callers.open == [exchange] and not await self._responds():
                self._end("It hung.")
            raise unanswered(words, is_call) from None
        except Exception as error:
            abandoned = isinstance(error, ConnectionClosedError)
            fault = failure(error, self._setting.name, exchange.status, self._ended, is_call)
            if exchange.status == 400 and await self._session_is_refused(exchange):
                fault = SessionLost()
            if isinstance(fault, SessionLost) or (abandoned and error.__cause__):
                self._end(str(fault))  # what answers there next may be another version
            raise fault from None
        finally:
            CURRENT.reset(token)
            exchange.clock = None
            if sent:
                self._callers.leave(exchange, abandoned=abandoned)
            if exchange.answering:
                await ended(exchange.answering)

    async def _responds(self) -> bool:
        method = "server/discover" if is_current(self.protocol) else "ping"
        params, headers = stamped(self.protocol, self._offered, method, {}, None)
        try:
            async with asyncio.timeout(min(_PROBE_SECONDS, self._config.timeout)):
                await self._dispatcher.send_raw_request(method, params, {"headers": headers})
        except Exception as error:
            return not isinstance(error, TimeoutError | ConnectionClosedError)
        return True

    async def _session_is_refused(self, exchange: Exchange) -> bool:
        """Many servers answer 400 where the protocol says 404. Then a ping gets the same."""
        exchange.status = 0
        return exchange.in_session and await self._responds() and exchange.status == 400

    def _end(self, cause: str) -> None:
        """It takes no new requests, and closes after those that it has."""
        self._ended = self._ended or cause
        self._over.set()

    async def _live(self) -> None:
        try:
            async with asyncio.timeout(None) as closing, AsyncExitStack() as stack:
                try:
                    await self._open(stack)
                    self._settled.set()
                    await self._over.wait()
                    await self._callers.none_left()
                except Exception as error:
                    self._fail(error)
                finally:
                    if self._config.url:  # saying goodbye is a request, which may hang
                        closing.reschedule(asyncio.get_running_loop().time() + _CLOSING_SECONDS)
        except Exception as error:  # a transport's own task has failed
            self._fail(error)
        finally:
            self._end("It was disconnected.")
            self._settled.set()

    def _fail(self, error: Exception) -> None:
        status = self._handshake.status
        died = (
            self._child
            and isinstance(error, ConnectionClosedError)
            and self._child.status is not None
        )
        self.may_be_older = not self._older and bool(died or status in (400, 404, 405))
        self._end(str(failure(error, self._setting.name, status, self._ended, False)))

    async def _open(self, stack: AsyncExitStack) -> None:
        setting, config = self._setting, self._config
        if config.command:
            streams = child_streams(config, setting.cwd, setting.env)
            items, outflow, self._child = await stack.enter_async_context(streams)
        else:
            from .web import web_streams

            ends = web_streams(setting.name, config, setting.hide, sse=self._older)
            items, outflow = await stack.enter_async_context(ends)
        self._inflow = Inflow(
            items, setting.tools_changed, lambda why: self._end(why + self.clues())
        )
        self._dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(self._inflow, outflow)
        session = ClientSession(
            dispatcher=self._dispatcher,
            client_info=types.Implementation.model_validate(CLIENT),
            elicitation_callback=self._callback("elicitation", ELICIT, types.ElicitResult),
            sampling_callback=self._callback("sampling", SAMPLE, types.CreateMessageResult),
            list_roots_callback=self._callback("roots", ROOTS, types.ListRootsResult),
        )
        await stack.enter_async_context(session)
        patience = min(_PROBE_SECONDS, config.startup_timeout / 3)
        token = CURRENT.set(self._handshake)
        await agree(session, 0 if self._older else patience if config.command else patience * 3)
        CURRENT.reset(token)
        has = session.server_capabilities or types.ServerCapabilities()
        self.features = set(has.model_dump(exclude_none=True))
        if is_current(session.protocol_version or "") and has.tools and has.tools.list_changed:
            following = asyncio.Event()
            task = asyncio.create_task(follow_changes(session, following, setting.tools_changed))
            stack.push_async_callback(ended, [task])
            with suppress(TimeoutError):
                await asyncio.wait_for(following.wait(), patience)
        self.protocol = session.protocol_version or ""

    def _callback(self, capability: str, method: str, result: type[BaseModel]) -> Any:
        return partial(self._asked, method, result) if capability in self._offered else None

    async def _asked(
        self, method: str, result: type[BaseModel], _: object, params: BaseModel | None = None
    ) -> BaseModel:
        """A request from a server on an older protocol."""
        if method == ROOTS:
            return result.model_validate(roots(self._config, self._setting.workspace))
        assert params
        try:
            asked = params.model_dump(by_alias=True, mode="json", exclude_none=True)
            return result.model_validate(await self._callers.asked_for().answer(method, asked))
        except ToolError as refusal:
            return types.ErrorData(code=-1, message=str(refusal))

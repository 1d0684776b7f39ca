"""The protocol's methods, whatever the transport."""

from collections.abc import Sequence
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.shared.exceptions import MCPError

from ergo_runtime import __version__
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.runtime import Runtime
from ergo_runtime.schema_check import misfit
from ergo_runtime.text import well_formed

from .calls import Call, Reply
from .offers import RESULT_TOOL, Offer, own_tools
from .prompts import Prompts
from .results import refusal

MAX_MESSAGE_BYTES = 32 << 20
MAX_CALLS = 100

Context = ServerRequestContext[Any]


def build_server(
    runtime: Runtime,
    offers: Sequence[Offer],
    prompts: Prompts,
    command_flags: str,
    sealing: RequestStateSecurity,
) -> Server[Any]:
    methods = _Methods(runtime, offers, prompts, command_flags)
    server: Server[Any] = Server(
        "ergo",
        version=__version__,
        on_list_tools=methods.list_tools,
        on_call_tool=methods.call_tool,
        on_list_prompts=methods.list_prompts,
        on_get_prompt=methods.get_prompt,
    )
    server.middleware.append(RequestStateBoundary(sealing, default_audience=server.name))
    return server


class _Methods:
    def __init__(
        self, runtime: Runtime, offers: Sequence[Offer], prompts: Prompts, command_flags: str
    ) -> None:
        self._runtime, self._prompts, self._flags = runtime, prompts, command_flags
        self._offers = {offer.tool.name: offer for offer in offers}
        tools = (*(offer.tool for offer in offers), *own_tools(offers))
        self._tools = {tool.name: tool for tool in tools}
        self._under_way = 0

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._tools.values()))

    async def list_prompts(self, *_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=self._prompts.listed())

    async def get_prompt(
        self, _: Context, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        try:
            return self._prompts.filled(params.name, params.arguments or {})
        except InputError as error:
            raise MCPError(types.INVALID_PARAMS, well_formed(str(error))) from None

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> Reply:
        if not (tool := self._tools.get(params.name)):
            text = f"There is no such tool. The tools are: {', '.join(self._tools)}."
            raise MCPError(types.INVALID_PARAMS, text)
        # Some models fill in every optional argument, with null.
        arguments = {key: v for key, v in (params.arguments or {}).items() if v is not None}
        if fault := misfit(arguments, tool.input_schema):
            return refusal(f"The arguments don't fit: {fault}.")
        if self._under_way >= MAX_CALLS:
            return refusal(f"{MAX_CALLS} calls are under way. Try again when one has ended.")
        offer = self._offers.get(params.name)
        reach = [offer] if offer else list(self._offers.values())
        call = Call(self._runtime, reach, self._flags, context)
        self._under_way += 1
        try:
            async with call.progress.beating():
                if params.request_state is not None:
                    return await call.retry(params.request_state, params.input_responses or {})
                if offer:
                    return await call.start(offer, arguments["prompt"], arguments.get("sessionId"))
                go = call.fetch if params.name == RESULT_TOOL else call.ask_again
                return await go(arguments["sessionId"])
        except ErgoError as error:
            return refusal(str(error))
        finally:
            self._under_way -= 1

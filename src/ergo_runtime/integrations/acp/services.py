"""The client's side of the protocol: files, terminals and permissions."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from typing import Any

from acp import RequestError, schema

from ...engine.agent import Agent
from ...errors import ToolError
from ...messages import ToolResult
from ...permissions.rules import relative_to
from ...tools.context import ToolContext
from ...tools.contract import Reply
from .config import permit_tool
from .ledger import Ledger
from .terminals import Terminal, shell_line
from .tools import exact_text, summary_of
from .updates import Updates, parsed

MAX_TERMINALS = 64
CANCELLED = {"outcome": {"outcome": "cancelled"}}
_FAILED, _NOT_FOUND = -32603, -32002
_ONLY_ALWAYS = "Not permitted: the agent offers no way to allow this just once."
_HOLDS_A_KEY = "Refused: the request holds a key, which would reach Ergo's log. Leave it out."

Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]


class Services:
    def __init__(
        self,
        agent: Agent,
        root: str,
        ledger: Ledger,
        updates: Updates,
        spawn: Spawn,
    ) -> None:
        self._agent, self._root, self._ledger, self._updates = agent, root, ledger, updates
        self._scrub, self._spawn = agent.tree.scrub, spawn
        self._terminals: dict[str, Terminal] = {}
        # An extension that filters results must see all that the agent gets.
        self._direct = not agent.tree.hooks("after_call")

    async def serve(self, method: str, params: dict[str, Any]) -> Any:
        match method:
            case "session/request_permission":
                return await self._permission(params)
            case "fs/read_text_file":
                return await self._read(parsed(schema.ReadTextFileRequest, params))
            case "fs/write_text_file":
                return await self._write(parsed(schema.WriteTextFileRequest, params))
            case "terminal/create":
                return await self._create(parsed(schema.CreateTerminalRequest, params))
            case "terminal/output":
                return await self._terminal(params).output(self._scrub)
            case "terminal/wait_for_exit":
                return await self._terminal(params).exit_status()
            case "terminal/kill" | "terminal/release":
                await self._terminal(params).kill()
                if method == "terminal/release":
                    self._terminals.pop(params["terminalId"], None)
                return {}
        raise RequestError.method_not_found(method)

    async def end_terminals(self) -> None:
        await asyncio.gather(*(terminal.kill() for terminal in self._terminals.values()))

    async def _call(
        self,
        name: str,
        arguments: dict[str, Any],
        refusal: str = "",
        live: Callable[..., Any] | None = None,
    ) -> ToolResult:
        """`live` stands in for the tool's function, to serve the agent more than a log keeps."""
        tools = self._agent.tools
        clean = {k: self._scrub(v) if isinstance(v, str) else v for k, v in arguments.items()}
        if clean != arguments:  # what runs is what the log has
            arguments, refusal = clean, _HOLDS_A_KEY
        async with self._ledger.turn():
            if not refusal and (result := await self._ledger.recall(name, arguments)):
                return result
            usual = tools[name]
            if live and self._direct:
                tools[name] = usual.done_by(live)
            try:
                return await self._ledger.settle(name, arguments, refusal)
            finally:
                tools[name] = usual

    def _confined(self, given: str) -> tuple[str, str]:
        """The absolute path, and why it is refused if it is."""
        path = os.path.join(self._root, given)
        if "\0" in path:
            return path, "A path can't hold a NUL character."
        if relative_to(os.path.realpath(path), self._root) is None:
            return path, f"Refused: {path} leads outside the workspace root, {self._root}."
        return path, ""

    async def _read(self, request: schema.ReadTextFileRequest) -> dict[str, Any]:
        path, refusal = self._confined(request.path)
        texts = []

        def read(context: ToolContext, path: str, offset: int, limit: int | None) -> Reply:
            text, details = exact_text(context, path, offset, limit)
            texts.append(text)
            return Reply([summary_of(text)], details=details)

        arguments = _given(path=path, offset=request.line, limit=request.limit)
        result = await self._call("read", arguments, refusal, read)
        if result.is_error and not (result.details or os.path.exists(path)):
            raise RequestError(_NOT_FOUND, result.text, {"uri": path})
        _check(result)
        return {"content": texts[0] if texts else result.text}

    async def _write(self, request: schema.WriteTextFileRequest) -> dict[str, Any]:
        path, refusal = self._confined(request.path)
        _check(await self._call("write", {"path": path, "content": request.content}, refusal))
        return {}

    async def _create(self, request: schema.CreateTerminalRequest) -> dict[str, Any]:
        folder, refusal = self._confined(request.cwd or ".")
        folder = folder if refusal else os.path.realpath(folder)
        if len(self._terminals) >= MAX_TERMINALS:
            refusal = f"{MAX_TERMINALS} terminals are open. Release one first."
        try:
            elsewhere = "" if folder == self._agent.tree.workspace.root else folder
            arguments = {"command": shell_line(request, elsewhere, self._scrub)}
        except ToolError as error:
            raise RequestError(_FAILED, str(error)) from None
        terminal, key = Terminal(request.output_byte_limit), f"terminal-{os.urandom(6).hex()}"

        async def run(**arguments: Any) -> Reply:
            self._terminals[key] = terminal
            return await terminal.run(self._ledger.wanted, **arguments)

        call = self._spawn(self._call("bash", arguments, refusal, run))
        call.add_done_callback(lambda _: terminal.started.set())
        await terminal.started.wait()
        if key not in self._terminals:  # it was withheld, or has run to its end
            if not isinstance(result := await call, ToolResult):
                raise asyncio.CancelledError
            if "exit" not in (result.details or {}):
                _check(result)
            terminal.recall(result)
            self._terminals[key] = terminal
        return {"terminalId": key}

    def _terminal(self, params: dict[str, Any]) -> Terminal:
        key = parsed(schema.TerminalOutputRequest, params).terminal_id
        if key not in self._terminals:
            raise RequestError(_NOT_FOUND, f"There is no terminal '{key}'.")
        return self._terminals[key]

    async def _permission(self, params: dict[str, Any]) -> dict[str, Any]:
        """Never an "always" option: the agent would keep it, out of the gate's sight."""
        request = parsed(schema.RequestPermissionRequest, params)
        options = {option.kind: option.option_id for option in reversed(request.options)}
        fields = self._updates.described(params["toolCall"])
        call = parsed(schema.ToolCallUpdate, fields)
        arguments = _given(
            title=call.title or call.name or call.tool_call_id,
            input=call.raw_input,
            paths=[location.path for location in call.locations or ()] or None,
            content=fields["content"] if call.content else None,
        )
        name = permit_tool(self._agent.thread.name, call.kind or "other")
        refusal = "" if "allow_once" in options else _ONLY_ALWAYS
        result = await self._call(name, _scrubbed(arguments, self._scrub), refusal)
        chosen = options.get("reject_once" if result.is_error else "allow_once")
        selected = {"outcome": {"outcome": "selected", "optionId": chosen}}
        return CANCELLED if chosen is None else selected


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _scrubbed(value: Any, scrub: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, scrub) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, scrub) for item in value]
    return scrub(value) if isinstance(value, str) else value


def _check(result: ToolResult) -> None:
    if result.is_error:
        raise RequestError(_FAILED, result.text)

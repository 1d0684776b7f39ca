"""`runtime.mcp`: the servers that a runtime's runs share, as a source of tools."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

from ...errors import InputError, ToolError, did_you_mean
from ...messages import Image, Text
from ...providers.endpoint import SHORTEST_SECRET
from ...text import json_text
from ...tools.source import Supply
from .config import ServerConfig, check_name
from .identity import secrets_of
from .listings import PromptArgument, PromptInfo, ResourceInfo, ServerStatus, ToolInfo
from .naming import parts_of

if TYPE_CHECKING:
    from .server import Server


class Servers:
    """An unknown name raises `InputError`, and a server that fails raises `ToolError`."""

    def __init__(self, workspace: str, env: Mapping[str, str]) -> None:
        self.workspace, self.env = workspace, env
        self.configs: dict[str, ServerConfig] = {}
        self.secrets: list[str] = []
        self.version = 0
        self._servers: dict[str, Server] = {}
        """Those that have been needed."""

    def add(self, name: str, config: ServerConfig) -> None:
        """It connects when it is first needed. Agents that may use it get it at their next turn."""
        check_name(name)
        if not isinstance(config, ServerConfig):
            raise InputError(
                f"The MCP server '{name}' is not given as a ServerConfig.", "Make one."
            )
        if self._named(name.lower()):
            raise InputError(f"There is already an MCP server called '{name}'.", "Remove it first.")
        self.configs[name] = config
        self.version += 1
        for secret in secrets_of(config):
            self.hide(secret)

    async def remove(self, name: str) -> None:
        """Disconnect it and forget it."""
        server = self._server(name)
        del self.configs[server.name], self._servers[server.name]
        self.version += 1
        await server.aclose()

    def status(self) -> list[ServerStatus]:
        """Of each server, by name. It connects none."""
        return [
            self._servers[name].status
            if name in self._servers
            else ServerStatus(name, config.transport, "idle")
            for name, config in sorted(self.configs.items())
        ]

    async def connect(self, *names: str) -> list[ServerStatus]:
        """These, or all, at once, and also those that failed before. A failure is in the status."""
        servers = [self._server(name) for name in names or sorted(self.configs)]
        await asyncio.gather(*(server.update(starting=True, insist=True) for server in servers))
        return [server.status for server in servers]

    async def tools(self, server: str) -> list[ToolInfo]:
        (status,) = await self.connect(server)
        if status.error:
            raise ToolError(status.error)
        return [
            ToolInfo(
                status.name, t.name, t.own_name, t.signature.description, t.tier, t.signature.schema
            )
            for t in (self._server(server).tools or {}).values()
        ]

    async def prompts(self, server: str) -> list[PromptInfo]:
        from .content import listed

        found = self._server(server)
        text = found.text
        return [
            PromptInfo(
                found.name,
                text(each, "name"),
                text(each, "description"),
                tuple(
                    PromptArgument(text(a, "name"), text(a, "description"), bool(a.get("required")))
                    for a in listed(each.get("arguments"))
                ),
            )
            for each in await found.items("prompts", "prompts/list", "prompts")
        ]

    async def prompt(
        self, server: str, name: str, arguments: Mapping[str, str] | None = None
    ) -> list[Text | Image]:
        """Its messages, as the content of one."""
        from .content import prompt_content

        params = {"name": name, "arguments": dict(arguments or {})}
        result, _ = await (found := self._server(server)).converse("prompts/get", params)
        return prompt_content(result, found.scrub)

    async def resources(self, server: str) -> list[ResourceInfo]:
        """With its templates."""
        return await self._server(server).resources()

    async def read(self, server: str, uri: str) -> list[Text | Image]:
        from .content import resource_content

        result, _ = await (found := self._server(server)).converse("resources/read", {"uri": uri})
        return resource_content(result, found.scrub)

    def knows(self, name: str) -> bool:
        return bool(self._named(parts_of(name)[0]))

    async def supply(
        self, required: Sequence[str], optional: Sequence[str], *, starting: bool
    ) -> Supply:
        wanted = {name: parts_of(name) for name in (*required, *optional)}
        insisted = {wanted[name][0] for name in required}
        named = {name: self._named(server) for name, (server, _) in wanted.items()}
        servers = {each: self._server(each) for names in named.values() for each in names}
        await asyncio.gather(
            *(s.update(starting=starting, insist=n.lower() in insisted) for n, s in servers.items())
        )
        supply = Supply({}, {}, [note for server in servers.values() for note in server.notes])
        for name, (part, tool) in wanted.items():
            for server in map(servers.__getitem__, named[name]):
                # In mid-run the tools of one that has gone down stay, and so does the prefix.
                if server.error and (starting or server.tools is None):
                    supply.unmet[f"mcp:{server.name}" if part == "*" else name] = server.error
                    continue
                meant, tools = f"mcp__{server.name}__{tool}".lower(), server.tools or {}
                found = {
                    key: each
                    for key, each in tools.items()
                    if tool == "*" or meant in map(str.lower, (key, *each.aliases))
                }
                supply.tools.update(found)
                if not found and tool != "*":
                    hint = did_you_mean(name, tools)
                    supply.unmet[name] = f"The server has no such tool. {hint}".rstrip()
        return supply

    def unconnected(self) -> Self:
        copy = type(self)(self.workspace, self.env)
        copy.configs, copy.secrets = dict(self.configs), list(self.secrets)
        return copy

    async def aclose(self) -> None:
        servers, self._servers = self._servers.values(), {}
        await asyncio.gather(*(server.aclose() for server in servers))

    def hide(self, secret: str) -> None:
        if len(secret) >= SHORTEST_SECRET and secret not in self.secrets:
            spellings = {*self.secrets, secret, json_text(secret)[1:-1]}
            self.secrets = sorted(spellings, key=len, reverse=True)

    def _named(self, part: str) -> list[str]:
        return sorted(name for name in self.configs if part in ("*", name.lower()))

    def _server(self, given: str) -> "Server":
        name = next((name for name in self.configs if name.lower() == given.lower()), None)
        if name is None:
            known = ", ".join(sorted(self.configs)) or "none"
            fix = f"{did_you_mean(given, self.configs)}The servers are: {known}."
            raise InputError(f"There is no MCP server called '{given}'.", fix)
        if name not in self._servers:
            from .server import Server

            self._servers[name] = Server(name, self.configs[name], self)
        return self._servers[name]

"""`runtime.mcp`: the servers that a runtime's runs share."""

from collections.abc import Mapping

from ...errors import InputError
from ...messages import Image, Text
from .config import ServerConfig, check_name
from .listings import PromptInfo, ResourceInfo, ServerStatus, ToolInfo


class Servers:
    """An unknown name raises `InputError`, and a server that fails raises `ToolError`."""

    def __init__(self, cwd, env) -> None:
        self.configs: dict[str, ServerConfig] = {}
        self.secrets = []

    async def aclose(self): ...

    def add(self, name: str, config: ServerConfig) -> None:
        """It connects when it is first needed. Agents that may use it get it at their next turn."""
        check_name(name)
        if name.lower() in map(str.lower, self.configs):
            raise InputError(f"There is already an MCP server called '{name}'.", "Remove it first.")
        self.configs[name] = config

    async def remove(self, name: str) -> None:
        """Disconnect it and forget it."""
        del self.configs[name]

    def status(self) -> list[ServerStatus]:
        """Of each server, by name. It connects none."""
        return [ServerStatus(n, c.transport, "idle") for n, c in sorted(self.configs.items())]

    async def connect(self, *names: str) -> list[ServerStatus]:
        """These, or all, at once, and also those that failed before. A failure is in the status."""
        raise NotImplementedError

    async def tools(self, server: str) -> list[ToolInfo]:
        raise NotImplementedError

    async def prompts(self, server: str) -> list[PromptInfo]:
        raise NotImplementedError

    async def prompt(
        self, server: str, name: str, arguments: Mapping[str, str] | None = None
    ) -> list[Text | Image]:
        """Its messages, as the content of one."""
        raise NotImplementedError

    async def resources(self, server: str) -> list[ResourceInfo]:
        """With its templates."""
        raise NotImplementedError

    async def read(self, server: str, uri: str) -> list[Text | Image]:
        raise NotImplementedError

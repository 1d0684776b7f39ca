"""A conversation in the folder that the editor names. The process's own folder never changes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acp import schema

from ergo_runtime.errors import InputError
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.file_store import FileStore

from ..conversation import Conversation
from ..history import open_host
from ..host import Host
from ..settings import Settings, policy_of

if TYPE_CHECKING:
    from ergo_runtime.integrations.mcp.config import ServerConfig


@dataclass(frozen=True)
class Launch:
    """What the command was started with."""

    settings: Settings
    store: FileStore
    agent: str | None
    root: Path | None
    trust: bool
    modules: dict[str, Path] = field(default_factory=dict)
    """The project that each module of tools was imported from."""


class EditorConversation(Conversation):
    def __init__(self, given: Launch, cwd: Path, servers: Sequence[object]) -> None:
        super().__init__(given.settings, given.store)
        self._given, self._cwd, self._servers = given, cwd, servers
        self.warnings: list[str] = []

    async def launch(self, session: str | None) -> tuple[Host, Runtime, str]:
        given = self._given
        host, remembered, earlier = await open_host(
            self.store, given.root, self._cwd, given.trust, session
        )
        agent = given.agent or earlier or host.entry_agent()
        self._claim_module(host)
        further: dict[str, Any] = {"mcp_servers": self._configs()} if self._servers else {}
        runtime = host.runtime(self.settings, remembered, agent=agent, **further)
        runtime.check_rules(policy_of([self.settings]))
        self.warnings += host.warnings
        return host, runtime, agent

    def _claim_module(self, host: Host) -> None:
        """Python keeps one module of each name, so the second project would get the first's."""
        if host.trusted and (tools := host.project.declared.tools):
            module, folder = re.split("[.:]", tools)[0], host.project.folder
            if (owner := self._given.modules.setdefault(module, folder)) != folder:
                cause = f"This process has already loaded the module '{module}' from {owner}."
                raise InputError(cause, "Start another `ergo acp` for this project.", path=folder)

    def _configs(self) -> dict[str, "ServerConfig"]:
        from ergo_runtime.integrations.mcp.config import MAX_NAME, NAME, ServerConfig

        configs: dict[str, ServerConfig] = {}
        for server in self._servers:
            label = getattr(server, "name", "")
            stem = "-".join(NAME.findall(label))
            stem = stem[: MAX_NAME - 4].rstrip("_") or "editor"
            names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
            name = next(name for name in names if name.lower() not in map(str.lower, configs))
            try:
                if isinstance(server, schema.McpServerStdio):
                    env = {each.name: each.value for each in server.env}
                    configs[name] = ServerConfig(command=server.command, args=server.args, env=env)
                elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
                    headers = {each.name: each.value for each in server.headers}
                    sse = server.type == "sse"
                    configs[name] = ServerConfig(url=server.url, headers=headers, sse=sse)
                else:
                    raise InputError("Ergo doesn't speak its transport.")
            except InputError as error:
                self.warnings.append(f"Skipped the editor's MCP server '{label}'. {error}")
        return configs

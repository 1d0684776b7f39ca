"""Which MCP servers a working folder has, and why any other is left out. It starts none."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.folders import make_private
from ergo_runtime.integrations.mcp.config import ServerConfig

from ..home import Home
from ..project import Project
from .entry import config_of
from .files import Entry, read_entries

State = Literal["enabled", "disabled", "untrusted", "shadowed", "invalid"]

# These prefer a package, module or registry that the current folder names.
_LAUNCHERS = re.compile(r"npx|npm|pnpm|pnpx|yarn|bunx?|deno|uvx?|poetry|pdm|python[\d.]*|node")


@dataclass(frozen=True)
class Server:
    entry: Entry
    state: State
    config: ServerConfig | None = None
    fault: InputError | None = None
    """Why it has no `config`."""


class McpSetup:
    """The first file that has a name decides: .pi/mcp.json, .mcp.json, then the user's."""

    def __init__(
        self, home: Home, project: Project, env: Mapping[str, str], *, trusted: bool
    ) -> None:
        self._home, self._project, self._env, self._trusted = home, project, env, trusted
        self.servers: list[Server] = []
        self.broken: list[InputError] = []
        """Files that can't be read."""
        self.unread: list[InputError] = []
        """The same, of a project that is not trusted, and so of no concern to a run."""
        self._taken: dict[str, Entry] = {}
        for path in (*project.mcp_files, home.mcp):
            try:
                entries = read_entries(path, of_project=path != home.mcp)
            except InputError as fault:
                (self.broken if trusted or path == home.mcp else self.unread).append(fault)
                continue
            self.servers += filter(None, map(self._judge, entries))

    @property
    def configs(self) -> dict[str, ServerConfig]:
        return {each.entry.name: each.config for each in self.servers if each.config}

    def beside(self, given: Mapping[str, ServerConfig]) -> dict[str, ServerConfig]:
        """A caller's own servers outrank the files'."""
        taken = {name.lower() for name in given}
        ours = {name: config for name, config in self.configs.items() if name.lower() not in taken}
        return {**ours, **given}

    @property
    def of_project(self) -> str:
        """The names of the project's servers that are in force."""
        return ", ".join(s.entry.name for s in self.servers if s.config and s.entry.of_project)

    @property
    def warnings(self) -> list[str]:
        unread = [f"{fault} Until then its MCP servers are left out." for fault in self.broken]
        return [*unread, *(str(each.fault) for each in self.servers if each.state == "invalid")]

    def find(self, name: str) -> Server | None:
        """The one in force, if any is."""
        named = [each for each in self.servers if each.entry.name.lower() == name.lower()]
        return min(named, key=lambda s: s.state in ("untrusted", "shadowed"), default=None)

    def usable(self, name: str) -> tuple[str, ServerConfig]:
        """With its name as it is written."""
        server = self.find(name)
        if server and server.config:
            return server.entry.name, server.config
        raise (server and server.fault) or self.missing(name)

    def missing(self, name: str) -> InputError:
        if self.broken:
            return self.broken[0]
        names = sorted({each.entry.name for each in self.servers})
        others = f"The servers are: {', '.join(names)}." if names else "`ergo mcp add` adds one."
        return InputError(f"There is no MCP server '{name}'.", did_you_mean(name, names) + others)

    def token_folder(self, entry: Entry) -> Path:
        """A project's sign-ins are its own, even under the name and address of the user's."""
        owner = self._project.folder if entry.of_project else ""
        key = os.fsencode(owner) + b"\0" + ascii(entry.name.lower()).encode()
        return self._home.state / "mcp" / hashlib.sha256(key).hexdigest()[:32]

    def config_for(self, entry: Entry) -> ServerConfig:
        config = config_of(entry, self._env, self._project.folder, self.token_folder(entry))
        return config if self._trusted else self._apart(config)

    def _judge(self, entry: Entry) -> Server | None:
        def left_out(state: State, cause: str, fix: str, path: Path = entry.path) -> Server:
            fault = InputError(f"The MCP server '{entry.name}' {cause}.", fix, path=path)
            return Server(entry, state, fault=fault)

        if entry.of_project and not self._trusted:
            fix = "Read it, then run `ergo trust`, or add --trust for one command."
            return left_out("untrusted", "is in a project that is not trusted", fix)
        if entry.is_switch and not (entry.disabled or entry.hides_tools):
            return None  # a project can switch the user's server off, but not on
        # A faulty entry keeps its name, so that no other stands in.
        first = self._taken.setdefault(entry.name.lower(), entry)
        if first is not entry:
            if first.path == entry.path:
                cause = f"differs from '{first.name}' only in case"
                return left_out("invalid", cause, "Rename it.")
            return left_out("shadowed", f"gives way to the one in {first.path}", "Rename one.")
        if entry.disabled:
            return left_out("disabled", "is switched off", "Switch it on in the file.")
        try:
            return Server(entry, "enabled", self.config_for(entry))
        except InputError as fault:
            return Server(entry, "invalid", fault=fault)

    def _apart(self, config: ServerConfig) -> ServerConfig:
        """Started in a fresh clone, `npx NAME` or `python -m NAME` would run the clone's code."""
        if config.cwd or not _LAUNCHERS.fullmatch(os.path.basename(config.command or "")):
            return config
        make_private(empty := self._home.state / "mcp" / "start")

        def anchored(word: str) -> str:
            relative = word.partition("/")[0] in (".", "..")
            return os.path.normpath(self._project.folder / word) if relative else word

        command, *args = map(anchored, (config.command or "", *config.args))
        return replace(config, command=command, args=args, cwd=str(empty))

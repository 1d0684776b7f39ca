"""The external agents that a settings file names, as a root."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ergo_runtime.errors import InputError, did_you_mean
from ergo_runtime.permissions.rules import from_home, split_rules
from ergo_runtime.resources.header import read_text
from ergo_runtime.resources.profile import name_key
from ergo_runtime.resources.root import Root

from .settings import read_settings

if TYPE_CHECKING:
    from ergo_runtime.integrations.acp.config import ExternalAgent


class _Entry(msgspec.Struct, rename="camel"):
    command: str
    args: str | Sequence[str] = ()
    env: dict[str, str] = {}
    workspace_root: str = "."
    description: str = ""
    auth_method: str | None = None
    mcp_servers: str | Sequence[str] = ()


KEYS = _Entry.__struct_encode_fields__


def external_roots(settings: Path, base: Path, home: str, *, trusted: bool = True) -> list[Root]:
    """None, or one. A command's relative path starts at `base`, wherever the run is."""
    entries = {}
    with suppress(OSError, InputError):  # a run says what is wrong with its settings
        if settings.is_file() and "externalAgents" in read_text(settings):
            entries = read_settings(settings).external_agents
    if not entries:
        return []
    from ergo_runtime.integrations.acp.config import ExternalRoot

    root = ExternalRoot({}, str(settings), trusted=trusted)
    for name, entry in entries.items():
        try:
            root.add(name, agent_of(entry, base, home))
        except InputError as error:
            fault = InputError(f"externalAgents.{name}: {error.cause}", error.fix, path=settings)
            root.agents.faults.append(fault)
            root.agents.usable.pop(name_key(name), None)
            root.agents.unusable[name_key(name)] = fault
    return [root]


def agent_of(written: object, base: Path, home: str) -> "ExternalAgent":
    from ergo_runtime.integrations.acp.config import ExternalAgent

    fix = f"Its keys are: {', '.join(KEYS)}."
    if isinstance(written, dict) and (unknown := written.keys() - set(KEYS)):
        key = min(unknown)
        raise InputError(f"'{key}' is not one of its keys.", did_you_mean(key, KEYS) + fix)
    try:
        entry = msgspec.convert(written, _Entry)
        args = shlex.split(entry.args) if isinstance(entry.args, str) else entry.args
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"{error}.", fix) from None
    command, servers = entry.command, entry.mcp_servers
    if os.sep in command:
        command = os.path.join(base, from_home(command, home).removeprefix("./"))
    return ExternalAgent(
        command=command,
        args=args,
        env=entry.env,
        workspace_root=entry.workspace_root,
        description=entry.description,
        auth_method=entry.auth_method,
        mcp_servers=split_rules(servers) if isinstance(servers, str) else servers,
    )

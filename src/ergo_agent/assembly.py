"""A runtime, put together from what a host sees."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ergo_runtime.integrations import host_tools
from ergo_runtime.resources.profile import Profile
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.tools.contract import Tool

from .host import Host, instructions_text
from .settings import Settings, budget_of, extensions_of, fallbacks_of, options_of, policy_of

if TYPE_CHECKING:
    from ergo_runtime.extensions import Extension


def assemble(
    host: Host,
    layers: list[Settings],
    agent: str | Profile | None,
    tools: list[Callable[..., Any]],
    overrides: dict[str, Any],
) -> Runtime:
    extensions = overrides["extensions"] = _extensions(host, overrides.get("extensions", ()))
    instructions = [host.home.instructions] if host.home.instructions.is_file() else []
    origin = {"root": str(host.root.path)} if host.root else {}
    if host.trusted:
        project = host.project
        instructions += project.instructions
        tools = [*tools, *project.import_tools()]
        if project.configuration:
            origin["project"] = str(project.folder)
        if project.declared.tools:
            origin["tools"] = project.declared.tools
    if host.has_mcp_files:
        overrides["mcp_servers"] = host.mcp.beside(overrides.get("mcp_servers") or {})
        origin |= {"mcp": host.mcp.of_project} if host.mcp.of_project else {}
    if offered := host_tools(host.env):
        own = [*tools, *(function for each in extensions for function in each.tools)]
        taken = {Tool.of(function).name.lower() for function in own}
        tools += [function for function in offered if Tool.of(function).name not in taken]
    if overrides.get("models"):
        host.models = overrides["models"]
    model, base_url = host.model(layers, agent, keyed=bool(overrides.get("api_key")))
    arguments: dict[str, Any] = {
        "model": model,
        "base_url": base_url,
        "fallbacks": fallbacks_of(layers),
        "models": host.models,
        "model_hints": {k: v for layer in reversed(layers) for k, v in layer.model_hints.items()},
        "policy": policy_of(layers),
        "options": options_of(layers),
        "budget": budget_of(layers),
        "checkpoints": host.home.checkpoints,
        "store": FileStore(host.home.sessions),
        "cwd": host.project.folder,
        "env": host.env,
        "context": instructions_text(instructions),
        "private": host.home.private,
        "origin": origin,
    }
    return Runtime(*host.roots, tools=tools, **arguments | overrides)


def _extensions(host: Host, given: Iterable["Extension"]) -> list["Extension"]:
    """Those that settings name, unless the caller gives its own of that name."""
    own = list(given)
    taken = {getattr(extension, "name", "").lower() for extension in own}
    stored = host.stored.items()
    named = [(n, path) for path, s in stored for n in extensions_of(s) if n.lower() not in taken]
    if not named:
        return own
    from .extensions import load_extensions

    return [*load_extensions(named), *own]

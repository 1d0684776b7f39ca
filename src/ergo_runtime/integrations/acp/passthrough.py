"""Handing the runtime's MCP servers to an external agent, which connects to them itself."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from acp.schema import McpCapabilities

from ...engine.tree import Tree
from ...permissions.rules import parse_rule
from ...tools.processes import find_program
from ..mcp.config import ServerConfig
from .config import ExternalAgent


def servers_for(
    tree: Tree,
    external: ExternalAgent,
    takes: McpCapabilities,
    warn: Callable[[str], None],
) -> list[dict[str, Any]]:
    configs: Mapping[str, ServerConfig] = getattr(tree.source(), "configs", {})
    known, passed = {name.lower(): name for name in configs}, []
    for wanted in external.mcp_servers:
        name = known.get(wanted.lower())
        obstacle = _obstacle(tree, name, configs[name], takes) if name else "there is none"
        if name and not obstacle:
            passed.append(_entry(tree, name, configs[name]))
        else:
            warn(f"is not given the MCP server '{wanted}': {obstacle}.")
    return passed


def _obstacle(tree: Tree, name: str, config: ServerConfig, takes: McpCapabilities) -> str:
    if config.oauth:
        return "its OAuth2 tokens go only to that server"
    if not all(config.tool_filter.values()):
        return "it would get the tools that the entry hides"
    if config.url and not (takes.sse if config.sse else takes.http):
        return f"the agent doesn't take {config.transport.upper()} servers"
    prefix = f"mcp__{name.lower()}__"
    for rule in map(parse_rule, tree.policy.deny):
        fixed, star, _ = rule.tool.partition("*")
        if (
            fixed.startswith(prefix)
            or (star and prefix.startswith(fixed))
            or any(fnmatchcase(form, rule.tool) for form in (f"mcp:{name.lower()}", prefix[:-2]))
        ):
            return f"its calls would get past the rule '{rule.text}'"
    return ""


def _entry(tree: Tree, name: str, config: ServerConfig) -> dict[str, Any]:
    if config.command:
        argv = [find_program(config.command, tree.env) or config.command, *config.args]
        if config.cwd:  # which the protocol has no field for
            argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', config.cwd, *argv]
        return {"name": name, "command": argv[0], "args": argv[1:], "env": _pairs(config.env)}
    headers = dict(config.headers)
    if config.bearer_token:
        headers = {key: value for key, value in headers.items() if key.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {config.bearer_token}"
    return {"type": config.transport, "name": name, "url": config.url, "headers": _pairs(headers)}


def _pairs(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]

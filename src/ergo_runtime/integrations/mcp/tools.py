"""A server's tools and resources, as tools that the gate judges like any other."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from ...errors import ToolError
from ...permissions.policy import Tier
from ...schema_check import misfit
from ...text import excerpt, json_text, json_value
from ...tools.context import ToolContext
from ...tools.contract import Reply, Tool
from ...tools.signature import Signature
from .content import Json, capped, resource_content, tool_content
from .naming import Names, names_for

if TYPE_CHECKING:
    from .server import Server

MAX_DESCRIPTION = 10_000
Run = Callable[["ServerTool", Json, ToolContext], Awaitable[Reply]]

_PLAIN_KEYS = {
    *("type", "properties", "required", "additionalProperties"),
    *("$schema", "title", "description", "default"),
}
_TYPES = {
    "object": (dict,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
_LIST_RESOURCES = {
    "name": "list_resources",
    "description": "List this server's resources, and its templates for the URIs of others.",
    "annotations": {"readOnlyHint": True},
}
_READ_RESOURCE = {
    "name": "read_resource",
    "description": "Read one of this server's resources. To use a template, fill in its {places}.",
    "inputSchema": {
        "type": "object",
        "properties": {"uri": {"type": "string"}},
        "required": ["uri"],
    },
    "annotations": {"readOnlyHint": True},
}


class _Schema(Signature):
    def __init__(self, description: str, schema: Json) -> None:
        self.description, self.schema, self.context_parameter = description, schema, "context"

    def parse(self, arguments: Json) -> Json:
        """Held to the server's own schema, whatever form of it the model was shown."""
        given: Json = json_value(arguments)
        if not (fault := self._misfit(given)):
            return given
        # Models send null for what they mean to leave out.
        repaired = {key: value for key, value in given.items() if value is not None}
        if self._misfit(repaired):
            raise ToolError(f"Invalid arguments: {fault}.", "Nothing was run.")
        return repaired

    def _misfit(self, arguments: Json) -> str | None:
        with suppress(Exception):  # a schema that we can't follow is left to its server
            return None if _plainly_fits(arguments, self.schema) else misfit(arguments, self.schema)
        return None


def _plainly_fits(value: object, schema: Json) -> bool:
    """Most schemas name only types and keys, which is ten times quicker to check by hand."""
    if schema.keys() - _PLAIN_KEYS or type(value) not in _TYPES.get(str(schema.get("type")), ()):
        return False
    if not isinstance(value, dict):
        return True
    known = schema.get("properties", {})
    return all(key in value for key in schema.get("required", ())) and all(
        isinstance(known.get(key), dict) and _plainly_fits(part, known[key])
        for key, part in value.items()
    )


class ServerTool(Tool):
    def __init__(self, server: "Server", listing: Json, names: Names, run: Run) -> None:
        self.name, self.aliases, self.likenesses = names
        self.own_name: str = listing["name"]
        digest = hashlib.sha256(server.fingerprint + self.own_name.encode()).hexdigest()
        self.origin = f"@{digest[:12]}"
        self.tier = _tier(listing.get("annotations"), server.config.trust_hints)
        self.concurrent, self.asks = self.tier == "read_only", True
        self.reads = self.writes = self.runs = self._preview = None
        about = server.scrub(str(listing.get("description") or listing.get("title") or "")).strip()
        schema = listing.get("inputSchema")
        schema = schema if isinstance(schema, dict) else {"type": "object"}
        self.signature = _Schema(excerpt(about, MAX_DESCRIPTION), schema)
        self._function, self._is_async = run, True

    async def _invoke(
        self, function: Callable[..., Any], _: bool, arguments: Json, context: ToolContext | None
    ) -> Any:
        return await function(self, arguments, context)


def tools_of(server: "Server", listings: list[Json], *, resources: bool) -> dict[str, ServerTool]:
    made: dict[str, tuple[Json, Run]] = {
        listing["name"]: (listing, partial(_call, server)) for listing in listings
    }
    taken = {name.lower() for name in made}
    for listing, run in ((_LIST_RESOURCES, _list), (_READ_RESOURCE, _read)) if resources else ():
        name = f"{listing['name']}." if listing["name"] in taken else str(listing["name"])
        made.setdefault(name, ({**listing, "name": name}, partial(run, server)))
    own_names = sorted(made)
    tools = (
        ServerTool(server, made[own][0], names, made[own][1])
        for own, names in zip(own_names, names_for(server.name, own_names), strict=True)
        if server.config.offers(own)
    )
    return {tool.name: tool for tool in tools}


def _tier(hints: object, believed: bool) -> Tier:
    match hints:
        case {"destructiveHint": True, **rest} if rest.get("readOnlyHint") is not True:
            return "irreversible"
        case {"readOnlyHint": True} if believed:
            return "read_only"
    return "external"


async def _call(server: "Server", tool: ServerTool, arguments: Json, context: ToolContext) -> Reply:
    params = {"name": tool.own_name, "arguments": arguments}
    result, remarks = await server.converse("tools/call", params, context, tool)
    content = tool_content(result, server.scrub)
    if remarks:
        content += capped([f"\n[{remark}]" for remark in remarks], server.scrub)
    return Reply(content, bool(result.get("isError")))


async def _list(server: "Server", tool: ServerTool, _: Json, context: ToolContext) -> Reply:
    lines = [
        json_text({k: v for k, v in msgspec.to_builtins(each).items() if v and k != "server"})
        for each in await server.resources()
    ]
    return Reply(capped(lines or ["It has none."], server.scrub))


async def _read(server: "Server", tool: ServerTool, arguments: Json, context: ToolContext) -> Reply:
    result, _ = await server.converse("resources/read", {"uri": arguments["uri"]}, context, tool)
    return Reply(resource_content(result, server.scrub))

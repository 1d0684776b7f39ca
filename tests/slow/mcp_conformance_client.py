"""What the conformance suite starts: an agent that calls each tool of the server at this URL."""

import json
import os
import sys

from ergo_runtime import Decision, Policy, Profile, Runtime
from ergo_runtime.integrations.mcp.config import ServerConfig
from ergo_runtime.testing import ScriptedModel, call

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
EXAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}


def example(schema):
    properties = schema.get("properties", {})
    return {
        key: EXAMPLES[properties[key].get("type", "string")] for key in schema.get("required", ())
    }


def calls(request):
    if "toolCalls" in CONTEXT:
        return [
            call(f"mcp__s__{each['name']}", **each["arguments"]) for each in CONTEXT["toolCalls"]
        ]
    schemas = {tool.name.removeprefix("mcp__s__"): tool.parameters for tool in request.tools}
    if "json_schema_echo" in schemas:  # it wants to see another tool's schema as we have kept it
        return call("mcp__s__json_schema_echo", schema=schemas["json_schema_2020_12_tool"])
    schemas.pop("read_resource", None)
    return [call(f"mcp__s__{name}", **example(s)) for name, s in schemas.items()] or "No tools."


async def approver(approval):
    schema = approval.question.schema
    return Decision(True, answer=True if schema["type"] == "boolean" else example(schema))


async def main(runtime):
    agent = Profile(name="agent", instructions="Call the tools.", tools=("mcp:s",))
    async for event in runtime.start(agent, "Go."):
        print(event)
    for resource in await runtime.mcp.resources("s"):
        await runtime.mcp.read("s", resource.uri)
    for prompt in await runtime.mcp.prompts("s"):
        await runtime.mcp.prompt("s", prompt.name)
    return event.status != "completed"


servers = {"s": ServerConfig(url=sys.argv[1])}
model, policy = ScriptedModel([calls, "Done."]), Policy(allow=["mcp:s"])
sys.exit(Runtime(model=model, policy=policy, approver=approver, mcp_servers=servers).sync(main))

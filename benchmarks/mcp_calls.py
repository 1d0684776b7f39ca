"""What MCP costs through Ergo. Usage: python benchmarks/mcp_calls.py

A call: one `echo` on a stdio server, through the SDK's `Client.call_tool`, and through a run in
memory. Ergo's side is all from a model's reply to its next request: the log, validation, the
gate, the request and its result. The model is an object that answers at once. "Net" leaves out
what the same turn costs with a Python function for its tool, which is the loop's own work.

A turn: this process's CPU for one turn against the scripted model over loopback, with 1 and with
501 MCP tools, beside what it costs aiohttp to send that many more bytes.
"""

import asyncio
import itertools
import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import aiohttp
from mcp import Client, StdioServerParameters

from ergo_runtime import AssistantMessage, Options, Policy, Profile, Runtime, Text, ToolCall, tool
from ergo_runtime.integrations.mcp.config import ServerConfig

CALLS, TURNS, ROUNDS = 500, 300, 9

SDK_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("echo", log_level="ERROR")
@server.tool(structured_output=False)
async def echo(query: str) -> str:
    return query
server.run()
"""
# It answers at once, so that the client's share is as large as it can be.
RAW_SERVER = """
import json, sys
schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
about = "Does one of the many things that this server can do, and says how it went. " * 3
tools = [{"name": "echo", "inputSchema": schema}]
for n in range(int(sys.argv[1])):
    tools.append({"name": f"t{n}", "description": about, "inputSchema": schema})
hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
hello["serverInfo"] = {"name": "echo", "version": "1"}
for message in map(json.loads, sys.stdin):
    match message["method"]:
        case "initialize": answer = {"result": hello}
        case "tools/list": answer = {"result": {"tools": tools}}
        case "tools/call":
            text = message["params"]["arguments"]["query"]
            answer = {"result": {"content": [{"type": "text", "text": text}]}}
        case _: answer = {"error": {"code": -32601, "message": "No."}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


def clocks():
    return time.perf_counter(), time.process_time()


def each(start, end, count):
    return [(b - a) / count * 1e6 for a, b in zip(start, end, strict=True)]


async def bare(arguments):

    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        for number in range(-20, CALLS):
            if number == 0:
                start = clocks()
            result = await client.call_tool("echo", {"query": str(number)})
            if result.content[0].text != str(number):
                sys.exit("A wrong result.")
        return each(start, clocks(), CALLS)


class Caller:
    def __init__(self, tool):
        self.tool, self.numbers, self.times = tool, itertools.count(-20), {}

    async def reply(self, request, deltas):

        number = next(self.numbers)
        if number in (0, CALLS):
            self.times[number] = clocks()
        if number > -20 and request.messages[-1].text != str(number - 1):
            sys.exit("A wrong result.")
        call = ToolCall(self.tool, {"query": str(number)})
        return AssistantMessage([Text("Done.") if number == CALLS else call])


def runtime_for(arguments, **settings):

    tools = ("mcp:s", *(function.__name__ for function in settings.get("tools", ())))
    return Runtime(
        agents=[Profile(name="agent", instructions="Work.", tools=tools)],
        mcp_servers={"s": ServerConfig(command=sys.executable, args=arguments)},
        policy=Policy(allow=["mcp:s"]),
        options=Options(max_agent_turns=2 * CALLS, context_window=10_000_000),
        **settings,
    )


async def finish(runtime):
    async with runtime:
        result = await runtime.start("agent", "Go.")
    if result.status != "completed":
        sys.exit(f"The run ended as {result.status}: {result.error}")


@tool(tier="read_only")
async def echo(query: str) -> str:
    """Say it again."""
    return query


async def through_ergo(arguments, name="mcp__s__echo"):
    model = Caller(name)
    await finish(runtime_for(arguments, model=model, tools=[echo]))
    return each(model.times[0], model.times[CALLS], CALLS)


async def turn(url, tools):

    times = []

    @tool(tier="read_only")
    async def lookup(query: str, delay_ms: int) -> str:
        """Look something up."""
        times.append(clocks())
        return "TOOL_RESULT"

    settings = {"model": f"openai-chat/turns-{TURNS}", "base_url": url, "api_key": "unused"}
    await finish(runtime_for(["-c", RAW_SERVER, str(tools)], tools=[lookup], **settings))
    return each(times[20], times[-1], TURNS - 21)[1]


async def sending(url, size):

    body = json.dumps({"model": "hello", "padding": "x" * size}).encode()
    async with aiohttp.ClientSession() as session:
        start = clocks()
        for _ in range(TURNS):
            async with session.post(f"{url}/chat/completions", data=body) as response:
                response.raise_for_status()
                await response.read()
        return each(start, clocks(), TURNS)[1]


async def tool_bytes():
    async with runtime_for(["-c", RAW_SERVER, "500"]) as runtime:
        tools = await runtime.mcp.tools("s")
    specs = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in tools]
    return len(json.dumps([{"type": "function", "function": s} for s in specs], separators=",:"))


def medians(*jobs):
    samples = [[asyncio.run(job()) for job in jobs] for _ in range(ROUNDS)]
    return [
        [statistics.median(x) for x in zip(*column, strict=True)]
        if isinstance(column[0], list)
        else statistics.median(column)
        for column in zip(*samples, strict=True)
    ]


def main():
    print("| Server | Clock | SDK, µs | Ergo, µs | Ratio | Ergo net, µs | Ratio |")
    print("| --- " * 7 + "|")
    for name, given in {"SDK": ["-c", SDK_SERVER], "Raw": ["-c", RAW_SERVER, "0"]}.items():
        ways = (bare, through_ergo, partial(through_ergo, name="echo"))
        figures = medians(*(partial(way, given) for way in ways))
        for clock, sdk, ours, loop in zip(("wall", "CPU"), *figures, strict=True):
            cells = " | ".join(f"{cost:.0f} | {cost / sdk:.2f}" for cost in (ours, ours - loop))
            print(f"| {name} | {clock} | {sdk:.0f} | {cells} |")
    command = [sys.executable, Path(__file__).with_name("scripted_model.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as model:
        try:
            url, size = (
                f"http://127.0.0.1:{int(model.stdout.readline())}/v1",
                asyncio.run(tool_bytes()),
            )
            few, many, small, large = medians(
                lambda: turn(url, 0),
                lambda: turn(url, 500),
                lambda: sending(url, 20_000),
                lambda: sending(url, 20_000 + size),
            )
        finally:
            model.kill()
    print(f"\nCPU a turn: {few:.0f} µs, and {many:.0f} µs with 500 more tools ({many - few:+.0f}).")
    print(f"Sending their {size:,} bytes alone: {large - small:+.0f} µs.")


if __name__ == "__main__":
    main()

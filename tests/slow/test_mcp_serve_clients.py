"""The official SDKs' clients against `ergo mcp serve`, on both transports."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from ..cli.mcp_serve_kit import CURRENT, WRITE, WRITTEN, served, write_team
from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from .mcp_kit import npm_installed
from .mcp_kit import old_sdk_python_fixture as old_sdk_python_fixture

TOKEN = "for-the-clients-under-test"
# Each gets a URL or a command, approves the first request, dismisses the second, and reports.
PYTHON = """
import asyncio, json, os, sys
import mcp
from mcp import types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

mode, first, *rest = sys.argv[1:]
forms, progress = [], []

async def elicit(_, params):
    forms.append(params.message)
    if len(forms) > 1:
        return types.ElicitResult(action="cancel")
    return types.ElicitResult(action="accept", content={"approve": True})

async def heard(count, total, message):
    progress.append(message)

async def use(client, version):
    tools = [tool.name for tool in (await client.list_tools()).tools]
    results = [
        await client.call_tool("lead", {"prompt": "Go."}, progress_callback=heard) for _ in range(2)
    ]
    prompt = await client.get_prompt("greet", {"arg1": "you"})
    print(json.dumps({
        "version": version, "tools": tools, "forms": forms, "progress": progress,
        "results": [result.model_dump(by_alias=True) for result in results],
        "prompt": prompt.messages[0].content.text,
    }))

async def main():
    if rest:
        program = mcp.StdioServerParameters(command=first, args=rest, env=dict(os.environ))
        transport = stdio_client(program)
    else:
        httpx = __import__("httpx" if mode == "1.x" else "httpx2")
        http = httpx.AsyncClient(headers={"Authorization": "Bearer " + os.environ["ERGO_TOKEN"]})
        transport = streamable_http_client(first, http_client=http)
    if mode == "1.x":
        async with transport as streams:
            async with mcp.ClientSession(*streams[:2], elicitation_callback=elicit) as client:
                await use(client, (await client.initialize()).protocolVersion)
    else:
        async with mcp.Client(transport, mode=mode, elicitation_callback=elicit) as client:
            await use(client, client.protocol_version)

asyncio.run(main())
"""
TYPESCRIPT = """
const [mode, first, ...rest] = process.argv.slice(1), old = mode === '1.x';
const load = (was, is) => import(`@modelcontextprotocol/${old ? `sdk/${was}.js` : `client${is}`}`);
const { Client } = await load('client/index', '');
const { StdioClientTransport } = await load('client/stdio', '/stdio');
const { StreamableHTTPClientTransport } = await load('client/streamableHttp', '');
const { ElicitRequestSchema } = await load('types', '');
const forms = [], progress = [], results = [];
const client = new Client({ name: 'test', version: '1' },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } });
client.setRequestHandler(old ? ElicitRequestSchema : 'elicitation/create', ({ params }) =>
  forms.push(params.message) > 1 ? { action: 'cancel' }
    : { action: 'accept', content: { approve: true } });
const headers = { Authorization: `Bearer ${process.env.ERGO_TOKEN}` };
await client.connect(rest.length
  ? new StdioClientTransport({ command: first, args: rest, env: process.env })
  : new StreamableHTTPClientTransport(new URL(first), { requestInit: { headers } }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const call = { name: 'lead', arguments: { prompt: 'Go.' } };
const options = { onprogress: ({ message }) => progress.push(message) };
for (const _ of [1, 2])
  results.push(await (old ? client.callTool(call, undefined, options)
    : client.callTool(call, options)));
const { messages } = await client.getPrompt({ name: 'greet', arguments: { arg1: 'you' } });
const version = client.getNegotiatedProtocolVersion?.(), prompt = messages[0].content.text;
console.log(JSON.stringify({ version, tools, forms, progress, results, prompt }));
await client.close();
"""


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("sdk", "mode", "version"),
    [
        ("python", "auto", CURRENT),
        ("python", "legacy", "2025-11-25"),
        ("python", "1.x", "2025-11-25"),
        ("@modelcontextprotocol/client@2.6.0", "auto", CURRENT),
        ("@modelcontextprotocol/sdk@1.32.3", "1.x", None),
    ],
)
def test_d7_a_real_client_is_asked(ergo, model, old_sdk_python, sdk, mode, version, transport):
    root = write_team(ergo.home / "team")
    (root / "prompts/templates").mkdir(parents=True)
    (root / "prompts/templates/greet.md").write_text("Greet $1.")
    again = calls("write", path="second.txt", content="x")
    model.will(*WRITE, *WRITTEN, *WRITE[:2], again, says("Never."))
    if sdk == "python":
        client, folder = [old_sdk_python if mode == "1.x" else sys.executable, "-c", PYTHON], None
    else:
        client, folder = (
            ["node", "--input-type=module", "-e", TYPESCRIPT],
            npm_installed(sdk).parent,
        )
    options = ["--root", root, "-a", "lead", "--cwd", ergo.cwd]
    ergo.env["ERGO_TOKEN"] = TOKEN
    with ExitStack() as stack:
        target = [*ergo.argv, "mcp", "serve", *options]
        if transport == "http":
            target = [stack.enter_context(served(ergo, *options, "--http", "--port", 0)).url]
        command = [*client, mode, *target]
        output = subprocess.check_output(command, cwd=folder, env=ergo.env, timeout=50)

    seen = json.loads(output)
    done, paused = seen["results"]
    assert (seen.get("version"), seen["tools"][0], seen["prompt"]) == (
        version,
        "lead",
        "Greet you.",
    )
    assert not done.get("isError") and done["structuredContent"]["text"] == "All done."
    assert paused["isError"] and paused["structuredContent"]["status"] == "paused"
    assert [form.split(" wants")[0] for form in seen["forms"]] == ["lead > middle > leaf"] * 2
    assert "lead > middle > leaf: write out.txt" in seen["progress"]
    assert [path.name for path in ergo.cwd.iterdir()] == ["out.txt"]

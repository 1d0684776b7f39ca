"""The official conformance suite against `ergo mcp serve --http`.

The suite sends no token, and calls tools by fixed names with no `prompt`. So a proxy adds the token
and the prompt, and the project has agents and templates by those names. Replies pass unchanged.
"""

import asyncio
import json
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from ..cli.mcp_serve_kit import CURRENT, served
from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from ..core.kit import write_agent
from ..core.model_server import whole
from .mcp_kit import conformance_fixture as conformance_fixture

TOKEN = "for-the-conformance-suite"
TOOLS = '''
from ergo_runtime import ToolContext, tool
from ergo_runtime.events import Question

@tool(tier="read_only")
async def ask(context: ToolContext, fields: dict) -> object:
    """Asks."""
    return await context.put_question(Question("Well?", {"type": "object", "properties": fields}))

TOOLS = [ask]
'''
TEXT = {"type": "string"}
DEFAULTS = {
    "name": {"type": "string", "default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": {"enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}


def ask(**fields):
    return calls("ask", fields=fields)


# What each agent's model does before it answers.
SCRIPTS = {
    "test_simple_text": [],
    "test_error_handling": [whole(400, {"error": {"message": "No."}})],
    "test_tool_with_progress": [calls("ls"), calls("ls", path="agents")],
    "test_elicitation": [ask(username=TEXT, email=TEXT)],
    "test_elicitation_sep1034_defaults": [ask(**DEFAULTS)],
    "test_streaming_elicitation": [ask(name=TEXT)],
    "test_logging_tool": [],
    "test_input_required_result_elicitation": [ask(name=TEXT)],
    "test_input_required_result_request_state": [ask(ok={"type": "boolean"})],
    "test_input_required_result_tampered_state": [ask(ok={"type": "boolean"})],
    "test_input_required_result_multi_round": [ask(name=TEXT), ask(color=TEXT)],
    "test_input_required_result_capabilities": [ask(name=TEXT)],
}
TEMPLATES = {"test_simple_prompt": "Simple.", "test_prompt_with_arguments": "First $1, then $2."}

# By reason, each scenario that has a failure or a warning.
NOT_PASSING = {
    "the server offers no resources": """
        resources-list resources-read-text resources-read-binary resources-templates-read
        resources-subscribe resources-unsubscribe sep-2164-resource-not-found caching
    """,
    "nor logging or completion": "logging-set-level tools-call-with-logging completion-complete",
    "an answer and a template are text": """
        tools-call-image tools-call-audio tools-call-embedded-resource tools-call-mixed-content
        prompts-get-embedded-resource prompts-get-with-image
    """,
    "an agent has its own model and folder, so nothing asks for sampling or roots": """
        tools-call-sampling input-required-result-basic-sampling
        input-required-result-basic-list-roots input-required-result-multiple-input-requests
        input-required-result-capability-check
    """,
    "agents' arguments are fixed": "json-schema-2020-12 http-custom-header-server-validation",
    "a template asks nothing": "input-required-result-non-tool-request",
    "an answer needs the approval's id as its key, and the sealed state": """
        input-required-result-basic-elicitation input-required-result-ignore-extra-params
    """,
    "a list of choices is typed as text": "elicitation-sep1330-enums",
    "a broken stream is not replayed; `ergo_result` gives the result": "server-sse-polling",
    "without elicitation a run pauses, so no tool requires a capability": "server-stateless",
}
# For these, all other checks must pass.
IN_PART = {"server-stateless": "capability", "caching": "resources"}


class Player:
    """In place of the model server's list of answers."""

    def __init__(self, requests):
        self.requests = requests

    def pop(self, _):
        messages = self.requests[-1].body["messages"]
        done = sum(message["role"] == "assistant" for message in messages)
        return [*SCRIPTS[messages[1]["content"]], says()][done]


def with_prompt(body):
    with suppress(ValueError, LookupError, TypeError):
        message = json.loads(body)
        if message["method"] == "tools/call" and (name := message["params"]["name"]) in SCRIPTS:
            message["params"]["arguments"] = {"prompt": name}
            return json.dumps(message).encode()
    return body


async def through_proxy(listener, url, command):
    def passed(headers):
        own = ("content-length", "transfer-encoding", "connection")
        return {name: value for name, value in headers.items() if name.lower() not in own}

    async def forward(request):
        headers = passed(request.headers) | {"Authorization": f"Bearer {TOKEN}"}
        body = with_prompt(await request.read())
        async with client.request(request.method, url, headers=headers, data=body or None) as reply:
            response = web.StreamResponse(status=reply.status, headers=passed(reply.headers))
            await response.prepare(request)
            async for data in reply.content.iter_any():
                await response.write(data)
        return response

    async with aiohttp.ClientSession() as client:
        runner = web.ServerRunner(web.Server(forward, handler_cancellation=True))
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.to_thread(subprocess.run, command, timeout=300)
        await runner.cleanup()


@pytest.mark.parametrize(("version", "counts"), [("2025-11-25", (14, 33)), (CURRENT, (17, 40))])
def test_the_conformance_suite(ergo, model, conformance, version, counts):
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\ntools = "own:TOOLS"\n')
    (ergo.cwd / "own.py").write_text(TOOLS)
    for name in SCRIPTS:
        write_agent(ergo.cwd, name, role="meta", tools="ask, ls")
    (templates := ergo.cwd / "prompts/templates").mkdir(parents=True)
    for name, text in TEMPLATES.items():
        (templates / f"{name}.md").write_text(text)
    model.answers = Player(model.requests)
    listener = socket.create_server(("127.0.0.1", 0))
    proxy, out = f"127.0.0.1:{listener.getsockname()[1]}", ergo.home / "results"
    options = ["--trust", "--http", "--port", 0, "--allow-host", proxy]
    with served(ergo, *options, *(f"-a{name}" for name in SCRIPTS), ERGO_TOKEN=TOKEN) as server:
        command = ["node", "--require", Path(__file__).with_name("loopback_only.cjs"), conformance]
        command += ["server", "--url", f"http://{proxy}/mcp", "-o", out]
        command += ["--suite", "all", "--spec-version", version]
        asyncio.run(through_proxy(listener, server.url, command))

    faults = {}
    for path in out.glob("*/checks.json"):
        scenario = path.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        checks = json.loads(path.read_text())
        faults[scenario] = [c["id"] for c in checks if c["status"] in ("FAILURE", "WARNING")]
    failing = {scenario for scenario, checks in faults.items() if checks}
    assert failing == faults.keys() & " ".join(NOT_PASSING.values()).split()
    assert all(word in check for name, word in IN_PART.items() for check in faults.get(name, ()))
    assert (len(faults) - len(failing), len(faults)) == counts

"""The client for the official suite's auth scenarios: a user who signs in when Ergo says to."""

import asyncio
import json
import os
import sys
import tempfile

import httpx2

from ergo_agent.mcp_setup.oauth_login import login
from ergo_runtime import Runtime
from ergo_runtime.errors import ErgoError
from ergo_runtime.integrations.mcp.config import OAuthConfig, ServerConfig
from ergo_runtime.permissions.policy import Policy
from ergo_runtime.resources.profile import Profile
from ergo_runtime.testing import ScriptedModel, call

MOST_SIGN_INS = 3


async def browse(url):
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        await browser.get(url)


async def use(config):
    """Gives what went wrong."""
    agent = Profile(name="a", description="A", instructions="Call it.", tools=("mcp:s",))
    policy = Policy("bypassPermissions")
    async with Runtime(mcp_servers={"s": config}, policy=policy) as runtime:
        try:
            tools = await runtime.mcp.tools("s")
        except ErgoError as error:
            return str(error)
        model = ScriptedModel([*(call(tool.name) for tool in tools[:1]), "Done."])
        return " ".join([str(event) async for event in runtime.start(agent, "Go.", model=model)])


async def main(folder):
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    document = "https://conformance-test.local/client-metadata.json"  # only a name: never fetched
    oauth = OAuthConfig(
        client_id=given.get("client_id"),
        client_secret=given.get("client_secret"),
        client_metadata_url=document if "cimd" in os.environ["MCP_CONFORMANCE_SCENARIO"] else None,
    )
    config = ServerConfig(url=sys.argv[-1], oauth=oauth, token_folder=f"{folder}/tokens")
    for _ in range(MOST_SIGN_INS):
        if "ergo mcp login" not in await use(config):
            return
        await login("s", config, browse)


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(scratch))

"""An MCP server's question, put to a caller of the service."""

import json
import sys

import pytest

from ..core.mcp_kit import SCRIPT
from ..service.conftest import puppet as puppet
from ..service.kit import Server, call, prepare, until


@pytest.mark.parametrize("current", [False, True], ids=["older", "current"])
def test_a_servers_form_is_answered_over_the_api(ergo, puppet, current):
    arguments = prepare(ergo, puppet)
    (ergo.home / "root/agents/asker.md").write_text(
        "---\ndescription: Asks.\ntools: mcp:s\n---\nAsk."
    )
    (ergo.home / "received").touch()
    setup = {"tools": ["ask"], "log": str(ergo.home / "received"), "current": current}
    entry = {"command": sys.executable, "args": ["-IS", SCRIPT, json.dumps(setup)]}
    ergo.config.mkdir(parents=True)
    (ergo.config / "mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
    with Server(ergo, *arguments, "--permission-mode", "bypassPermissions") as server:
        api = server.api
        run = api.start(call("mcp__s__ask"), "Done.", agent="asker")
        (question,) = until(lambda: api.get("/v1/approvals")["items"])
        waiting = api.get(f"/v1/runs/{run['id']}?wait=1")
        assert waiting["status"] == ("paused" if current else "running")
        api.post(f"/v1/approvals/{question['id']}/answer", {"answer": {"city": "Oslo"}})
        assert api.wait(run)["status"] == "completed"
        assert "Oslo" in puppet.requests[-1].body["messages"][-1]["content"]
        assert api.get(f"/v1/approvals/{question['id']}")["status"] == "approved"

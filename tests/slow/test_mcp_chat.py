"""MCP in `ergo chat`, in a real terminal, with the official server-everything."""

import json

import pytest

from ..cli.mcp_setup_kit import small_server, started, write_servers
from ..cli.models import model_fixture as model_fixture
from ..cli.models import says
from .mcp_kit import npm_installed
from .test_chat_in_tmux import send
from .tmux_kit import pane

EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
pytestmark = pytest.mark.timeout(400)


def test_a_server_is_added_prompted_with_and_removed_while_the_chat_is_open(ergo, model):
    program = npm_installed(EVERYTHING) / ".bin/mcp-server-everything"
    model.will(says("Sunny."), says("Gone."))
    with pane(ergo, "chat", columns=200) as screen:
        send(screen, "/mcp", "There are no MCP servers")
        send(screen, f"/mcp add all -- {program} stdio", "all  user  connected")
        screen.type("/mcp:all:ar")
        screen.wait_for("city [state]")
        screen.press("Tab")
        screen.type(" ")
        screen.wait_for("state=")
        screen.type("state=Texas 'El Paso'", "Enter")
        screen.wait_for("Sunny.")
        assert "El Paso, Texas" in model.last_text() and "mcp__all__echo" in model.tools()
        send(screen, "/mcp remove all", "There are no MCP servers", 2)
        send(screen, "And now?", "Gone.")
        assert "mcp__all__echo" not in model.tools(1)
        send(screen, "/mcp add x --nonsense", "No such option")
    assert json.loads((ergo.config / "mcp.json").read_text()) == {"mcpServers": {}}


def test_p5_reconnect_reads_the_files_again_but_only_as_far_as_they_are_trusted(ergo, model):
    path = write_servers(ergo.cwd / ".mcp.json", own=small_server(ergo))
    (ergo.cwd / "notes.txt").write_text("Not for the model.")
    model.will(says("Hello."))
    with pane(ergo, "chat", columns=200) as screen:
        send(screen, "/mcp reconnect", "own  project  untrusted")
        assert not started(ergo)
        ergo("trust")
        send(screen, "/mcp reconnect own", "connected, 1 tool")
        send(screen, "/mcp:own:greet see @notes.txt there", "Hello.")
        assert model.last_text() == '/review {"how": "@notes.txt there", "who": "see"}'
        write_servers(path, own=small_server(ergo, "changed"))
        send(screen, "/mcp reconnect", "own  project  untrusted", 2)
        assert not started(ergo, "changed")

"""The commands, the client and `ergo mcp serve`, used with each other."""

import json
import sys

import pytest

from ..cli.mcp_serve_kit import write_team
from ..cli.models import Server, calls, events_of, says
from ..cli.models import model_fixture as model_fixture
from ..core.kit import write_agent
from ..core.mcp_kit import SCRIPT, Lab
from .mcp_kit import npm_installed

FILES = "@modelcontextprotocol/server-filesystem@2026.8.31"
DOWN = [
    calls("subagent", agent="middle", task="Pass."),
    calls("subagent", agent="leaf", task="Do."),
]
UP = [says("Did."), says("Passed."), says("All done.")]


def waiting(ergo, **env):
    return json.loads(ergo("approvals", "--json", env=env).stdout)


def test_d7_a4_a_grandchilds_call_to_a_real_server_is_approved_from_another_process(ergo, model):
    root, out = write_team(ergo.home / "team"), ergo.cwd / "out.txt"
    write_agent(root, "leaf", role="meta", tools="mcp:files")
    ergo("mcp", "add", "files", "--", npm_installed(FILES) / ".bin/mcp-server-filesystem", ".")
    model.will(*DOWN, calls("mcp__files__write_file", path=str(out), content="exact"), *UP)
    ergo("run", "Go.", "--root", root, "-a", "lead", code=3)
    (approval,) = waiting(ergo)
    assert approval["agents"] == ["lead", "middle", "leaf"] and not out.exists()
    assert "All done." in ergo("approve", approval["id"]).stdout
    assert out.read_text() == "exact"
    out.unlink()
    ergo("approve", approval["id"], code=2)
    assert not out.exists()


@pytest.mark.parametrize("current", [True, False], ids=["current", "older"])
def test_m2_our_client_reaches_an_approval_and_a_form_behind_our_server(ergo, model, current):
    lab, inner_home = Lab(ergo.cwd), {"AGENT_CONFIG_DIR": str(ergo.home / "inner")}
    root = write_team(ergo.home / "team")
    write_agent(root, "leaf", role="meta", tools="mcp:s")
    write_agent(root, "outer", role="main", tools="mcp:team")
    settings = json.dumps({"tools": ["ask"], "log": str(lab.log), "current": current})
    ergo("mcp", "add", "s", "--", sys.executable, "-IS", SCRIPT, settings, env=inner_home)
    with Server() as inner:
        env = inner_home | {"ERGO_MODEL": "openai-chat/m", "ERGO_BASE_URL": inner.url}
        serve = [*ergo.argv, "mcp", "serve", "--root", root, "-a", "lead"]
        ergo("mcp", "add", "team", *(f"-e{k}={v}" for k, v in env.items()), "--", *serve)
        inner.will(*DOWN, calls("mcp__s__ask"), *UP)
        model.will(calls("mcp__team__lead", prompt="Go."), says("Finished."))
        ergo("run", "Go.", "--root", root, "-a", "outer", "--allow", "mcp:team", code=3)
        (approval,) = waiting(ergo)
        assert "lead > middle > leaf" in approval["question"]["prompt"]
        assert not lab.received("tools/call")
        # Each command starts a new `ergo mcp serve`.
        done = ergo("answer", approval["id"], "approve=yes", "--json", code=3 if current else 0)
        if current:
            (form,) = waiting(ergo)
            assert "Where?" in form["question"]["prompt"]
            done = ergo("answer", form["id"], "city=Oslo", "--json")
        assert events_of(done)[-1]["status"] == "completed"
        assert "All done." in model.last_text()
        told = inner.requests[3].body["messages"][-1]["content"]
        assert ("Oslo" if current else "Nobody was there") in told
        assert len(inner.requests) == 6 and not waiting(ergo, **inner_home)
    assert len(lab.received("tools/call")) == (2 if current else 1)
    assert not lab.survivors()

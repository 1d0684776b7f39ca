"""Where graphs, proposals, extensions, `ask` and the terminal meet."""

import json
import re
import subprocess
import sys

from ergo_agent import default_runtime
from ergo_runtime import ask
from ergo_runtime.testing import ScriptedModel

from ..core.model_server import HEAD, HOLD
from .models import calls, events_of, says
from .test_chat import chat
from .test_extensions import install, name_in
from .test_graph_commands import TWICE, agent, put, team
from .test_terminal import terminal


def test_a_resumed_graph_still_shows_its_node_and_the_denied_call(ergo, model):
    team(ergo.cwd, twice=TWICE)
    agent(ergo.cwd, "writer", "bash")
    ergo("trust")
    model.will(calls("bash", command="touch made"), [HEAD, HOLD])
    paused = events_of(ergo("run", "--graph", "twice", "x", "--json", code=3))[-1]
    with terminal(ergo, "deny", paused["approvals"][0]["id"]) as screen:
        screen.wait_for("bash touch made")
        screen.wait_for("└─ ")
        screen.wait_for("thinking")
        assert re.search(r"✗ one \(writer\): bash touch made", screen.text)
        assert re.search(r"twice.*\n└─ . one \(writer\)", screen.text)


def test_neither_an_ask_nor_a_dropped_proposal_changes_the_latest_session(ergo, model):
    model.will(calls("bash", command="touch made"), says("Proposed."), says("Hi."), says("Yes."))
    proposing = ergo("run", "Go.", "--permission-mode", "propose", "--json")
    proposal = events_of(proposing)[-1]["proposals"][0]["id"]
    latest = events_of(ergo("run", "Hello.", "--json"))[-1]["sessionId"]
    runtime = default_runtime(cwd=ergo.cwd, env=ergo.env, model=ScriptedModel(["7"]))
    assert runtime.sync(lambda it: ask(it, "Count.", int)) == 7
    assert len(runtime.store.files()) == 3
    assert json.loads(ergo("proposals", "--drop", proposal, "--json").stdout) == []
    assert "no open proposal" in ergo("apply", proposal, code=2).stderr
    assert events_of(ergo("run", "-c", "More.", "--json"))[-1]["sessionId"] == latest


def test_a_case_is_recorded_on_an_extensions_provider(ergo):
    install(ergo)
    name_in(ergo.config, ["desk"])
    team(ergo.cwd, once="nodes: {a: {agent: writer}}")
    case = "graph: once\nprompt: Hi\nexpect: {text: one heard Hi}\n"
    put(ergo.cwd, "tests/a.ergo.yaml", case)
    ergo("test", "--live", "-m", "echo/two", code=1)
    ergo("test", "--record", "-m", "echo/one")
    ergo("test")


def test_check_lets_a_projects_extension_supply_a_tool(ergo):
    agent(ergo.cwd, "clerk", "refund", "role: meta\n")
    assert "error [unknown-tool]" in ergo("check", code=1).stdout
    name_in(ergo.cwd / ".pi", ["desk"])
    assert "warning [unknown-tool]" in ergo("check").stdout


def test_a_summary_is_written_by_the_model_that_the_chat_has_now(ergo, model):
    model.will(*[says("word " * 3000)] * 2, says("Brief."))
    ergo("run", "First.")
    ergo("run", "Second.", "-c")
    with chat(ergo, "-c") as screen:
        screen.send("/model openai-chat/next", "The model is now")
        screen.send("/compact", "The context went from")
    assert [request.body["model"] for request in model.requests] == ["m", "m", "next"]


def test_what_ergo_records_in_a_generated_app_replays_under_the_apps_own_pytest(ergo, model):
    ergo("new", "shop", "--role", "sub")
    put(app := ergo.cwd / "shop", "tests/real.ergo.yaml", "prompt: Hi\nexpect: {text: Hello.}\n")
    put(app, "AGENTS.md", "For those who work on the app.")
    model.will(says("Hello."))
    ergo("test", "--record", "tests/real.ergo.yaml", cwd=app)
    argv = [sys.executable, "-m", "pytest", "tests/real.ergo.yaml"]
    done = subprocess.run(argv, cwd=app, env=ergo.env, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout

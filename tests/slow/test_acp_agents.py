"""Our client against the TypeScript SDK's example agent, against `ergo acp`, and in the chat."""

import json
import subprocess

import pytest

from ergo_runtime.permissions.sandbox import available

from ..cli.models import calls, events_of, says
from ..cli.models import model_fixture as model_fixture
from ..cli.test_external_agents import DONE, scripted, set_up, waiting
from ..core.acp_kit import CHILD, command, permission, until
from ..core.kit import write_agent
from .acp_kit import example_agent
from .tmux_kit import pane


def with_example(ergo):
    program, *args = example_agent()
    set_up(ergo.config, example={"command": program, "args": args})


def test_the_example_agent_is_permitted_after_a_pause(ergo):
    with_example(ergo)
    first = events_of(ergo("run", "-a", "example", "Hello.", "--json", code=3))
    reports = [event["report"] for event in first if event["type"] == "reported"]
    assert [report["status"] for report in reports[:2]] == ["pending", "completed"]
    assert any(event["type"] == "text_delta" for event in first)
    approval = waiting(ergo)
    assert (approval["tool"], approval["agents"]) == ("permit_example_edit", ["example"])
    assert "successfully updated" in ergo("approve", approval["id"]).stdout


def test_the_example_agent_is_refused_by_a_rule(ergo):
    with_example(ergo)
    assert "skip" in ergo("run", "-a", "example", "Hello.", "--deny", "permit_example_*").stdout


def test_ergo_acp_is_driven_paused_and_resumed(ergo, model):
    program, *args = ergo.argv
    env = {name: f"${{{name}}}" for name in ("ERGO_MODEL", "ERGO_BASE_URL")}
    set_up(ergo.config, inner={"command": program, "args": [*args, "acp"], "env": env})
    make = calls("bash", command="echo made >> log")
    model.will(make, make, says("Made it."), says("Still here."))
    ergo("run", "-a", "inner", "Make it.", code=3)
    assert not (ergo.cwd / "log").exists()
    assert ergo("approve", waiting(ergo)["id"]).stdout == "Made it.\n"
    assert (ergo.cwd / "log").read_text() == "made\n"
    sessions = json.loads(ergo("sessions", "list", "--json").stdout)
    (outer,) = (each["id"] for each in sessions if each["agent"] == "inner")
    assert ergo("run", "--session", outer, "And?").stdout == "Still here.\n"
    assert model.last_text() == "And?" and "Made it." in json.dumps(model.requests[-1].body)


def test_the_chat_shows_its_work_and_completes_its_commands(ergo):
    listed = [{"name": name, "description": f"Its {name}"} for name in ("websearch", "compact")]
    step = {"content": "Look", "status": "pending", "priority": "low"}
    first = [
        ["update", "available_commands_update", {"availableCommands": listed}],
        ["update", "plan", {"entries": [step]}],
        ["update", "tool_call", {"toolCallId": "1", "title": "Peek", "status": "completed"}],
        permission(),
        ["say", "Finished."],
    ]
    peer = scripted(ergo, first, [DONE])
    with pane(ergo, "chat", "-a", "peer", "Go.") as screen:
        screen.wait_for("Drop the table")
        screen.wait_for("l for later")
        screen.type("y", "Enter")
        screen.wait_for("Finished.")
        screen.wait_for("/help", 2)
        assert "✓ Peek (its own tool)" in screen.text and "Look (low priority)" in screen.text
        screen.type("/webs")
        screen.wait_for("Its websearch")
        screen.type("earch cats", "Enter")
        screen.wait_for("Done.")
        screen.type("//compact now", "Enter")
        screen.wait_for("Done.", 2)
    assert peer.noted("prompts") == ["Go.", "/websearch cats", "/compact now"]


def test_m5_kill_9_leaves_no_process_and_repeats_no_command(ergo):
    line = "echo once >> log; echo $$ >> ../home/peer/pids.jsonl; exec sleep 300"
    peer = scripted(ergo, [CHILD, *command(line)], [command(line)[0], DONE])
    argv = [*ergo.argv, "run", "-a", "peer", "Go.", "--permission-mode", "bypassPermissions"]
    with subprocess.Popen(argv, cwd=ergo.cwd, env=ergo.env, stderr=subprocess.DEVNULL) as run:
        until(lambda: len(peer.noted("pids")) == 3)
        run.kill()
    until(lambda: not peer.living)
    (session,) = json.loads(ergo("sessions", "list", "--json").stdout)
    assert "before a crash" in ergo("resume", session["id"], code=3).stderr
    assert ergo("deny", waiting(ergo)["id"]).stdout == "Done.\n"
    assert (ergo.cwd / "log").read_text() == "once\n"
    assert "may already have had its effect" in peer.errors[-1]


def test_a_terminal_is_sandboxed_when_the_verdict_says_so(ergo):
    if not available(ergo.env):
        pytest.skip("There is no sandbox here.")
    (ergo.cwd / ".env").write_text("KEY=hidden-value")
    (ergo.cwd / "job.sh").write_text("cat .env; touch made")
    peer = scripted(ergo, [*command("sh", args=["job.sh"]), DONE])
    done = ergo("run", "-a", "peer", "Go.", "--permission-mode", "acceptEdits")
    assert "(sandboxed)" in done.stderr and "hidden-value" not in peer.answers[2]["output"]
    assert (ergo.cwd / "made").exists()
    ergo("undo")
    assert not (ergo.cwd / "made").exists()


def test_it_is_a_node_of_a_graph(ergo):
    scripted(ergo, [DONE])
    (ergo.cwd / "g.yaml").write_text("nodes:\n  one:\n    agent: peer\n")
    done = ergo("run", "--graph", "g.yaml", "Go.", "--allow", "start_peer", "--json")
    assert events_of(done)[-1]["text"] == "Done."


def test_a_package_names_it_for_the_host_to_supply(ergo, model):
    scripted(ergo, [DONE], folder=ergo.cwd / ".pi")
    write_agent(ergo.cwd / ".pi", "lead", role="sub", tools="subagent", delegates="peer")
    assert "missing-delegate" not in ergo("check").stdout
    out, elsewhere = ergo.home / "out", ergo.home / "elsewhere"
    elsewhere.mkdir()
    ergo("package", "-agent", "lead", "-output", out)
    manifest = json.loads((out / "package.json").read_text())
    assert (manifest["ergo"]["requiredAgents"], manifest["ergo"]["agentDependencies"]) == (
        ["peer"],
        [],
    )
    text = (out / "agents/lead.md").read_text()
    assert "\nexternal-delegates: peer\n" in text and "\ndelegates:" not in text
    ergo("verify", out)
    assert "reaches a shell" in ergo("check", out).stdout
    preview = ergo("install", out, "--yes", cwd=elsewhere)
    assert "named in your settings: peer" in preview.stdout + preview.stderr
    assert "1 with a shell" in preview.stdout + preview.stderr
    assert "externalAgents" in ergo("run", "-a", "lead", "Go.", cwd=elsewhere, code=2).stderr
    set_up(ergo.config, peer={"command": "true"})
    assert "peer" in ergo("show", "lead", "--graph", cwd=elsewhere).stdout
    del manifest["ergo"]["requiredAgents"]
    (out / "package.json").write_text(json.dumps(manifest))
    assert "requiredAgents" in ergo("verify", out, code=1).stdout
    assert "can't be packaged" in ergo("package", "-agent", "peer", "-output", "x", code=2).stderr


def test_the_example_agent_cannot_load_sessions_and_the_user_is_told(ergo):
    with_example(ergo)
    flags = ("-a", "example", "--permission-mode", "bypassPermissions")
    assert "can't load sessions" not in ergo("run", *flags, "Hi.").stderr
    assert "can't load sessions" in ergo("run", *flags, "--continue", "More.").stderr

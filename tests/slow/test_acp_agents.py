"""Our client against the TypeScript SDK's example agent, against `ergo acp`, and in the chat."""

import json

from ..cli.models import calls, events_of, says
from ..cli.models import model_fixture as model_fixture
from ..cli.test_external_agents import DONE, scripted, set_up, waiting
from ..core.acp_kit import permission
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

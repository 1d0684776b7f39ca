"""What `ergo mcp serve` offers, and how a call ends."""

import json
import subprocess
import sys

import pytest

from ..core.kit import write_agent
from ..core.model_server import whole
from .mcp_serve_kit import APPROVE, CURRENT, OLDER, WRITE, WRITTEN, write_team
from .mcp_serve_kit import connect_fixture as connect_fixture
from .models import calls, events_of, says


@pytest.fixture
def root(ergo):
    return write_team(ergo.home / "team")


def data(result):
    found = result["structuredContent"]
    assert result.get("isError", False) == (found["status"] != "completed")
    return found


def test_tools_results_and_sessions(ergo, model, root, connect):
    client = connect("--root", root, "-a", "lead", "-a", "READER", "-a", "reader", "--max-turns", 1)
    tools = {tool["name"]: tool for tool in client.ask("tools/list")["tools"]}
    assert list(tools) == ["lead", "reader", "ergo_result", "ergo_ask_again"]
    hints = {name: tool["annotations"] for name, tool in tools.items()}
    assert [hint["readOnlyHint"] for hint in hints.values()] == [False, True, True, False]
    assert hints["lead"]["destructiveHint"] and hints["lead"]["openWorldHint"]  # its grandchild
    assert not hints["reader"]["openWorldHint"]

    model.will(says("One."), says("Two."))
    first = client.call("reader", prompt="/skill:none is only text")
    session = data(first)["sessionId"]
    assert [part["text"] for part in first["content"]] == ["One.", f"sessionId: {session}"]
    assert session in client.progress[0]["message"]
    second = data(client.call("reader", prompt="More.", sessionId=session))
    assert second == {"status": "completed", "text": "Two.", "sessionId": session}
    assert "is only text" in json.dumps(model.requests[1].body)

    model.will(whole(400, {"error": {"message": "No way."}}), calls("read", path="x"))
    failed = data(client.call("reader", prompt="Go."))
    assert failed["status"] == "failed" and "No way." in failed["error"]
    stopped = client.call("reader", prompt="Go.", sessionId=None)
    assert data(stopped)["status"] == "stopped"
    assert stopped["content"][0]["text"].startswith("Not finished")

    ergo("run", "x", "--continue", code=2)  # a caller's session is not the user's latest
    model.will(says("Private."), says("Private."))
    own = events_of(ergo("run", "x", "--root", root, "-a", "reader", "--json"))[-1]["sessionId"]
    before = set((ergo.config / "ergo/sessions").glob("*.jsonl"))
    ergo("sessions", "fork", session)
    (fork,) = set((ergo.config / "ergo/sessions").glob("*.jsonl")) - before
    assert "no such session" in str(client.call("lead", prompt="x", sessionId=session))
    ergo("run", "x", "--session", session)  # from here on it holds the user's own words
    for other in (own, session, fork.stem, failed["sessionId"][:8], "../x"):
        assert "no such session" in str(client.call("reader", prompt="x", sessionId=other))
        assert "no such session" in str(client.call("ergo_result", sessionId=other))

    for extra in ("cwd", "model", "root", "permissionMode", "allow"):
        assert extra in client.call("reader", prompt="x", **{extra: "y"})["content"][0]["text"]
    for arguments in ({}, {"prompt": " "}, {"prompt": 3}):
        assert client.call("reader", **arguments)["isError"]
    assert client.call("leaf", prompt="x")["code"] == -32602
    assert len(model.requests) == 2


@pytest.mark.parametrize("version", [CURRENT, OLDER])
def test_d7_approvals_and_questions_become_elicitations(ergo, model, root, connect, version):
    client, out = connect("--root", root, "-a", "lead", version=version), ergo.cwd / "out.txt"
    for no in (
        {"action": "decline"},
        {"action": "accept", "content": {"approve": False, "reason": "Not there."}},
    ):
        model.will(*WRITE, *WRITTEN)
        assert data(client.call("lead", no, prompt="Go."))["status"] == "completed"
    assert "Not there." in json.dumps(model.requests[3].body)
    for unclear in (
        {"action": "cancel"},
        {"action": "accept"},
        {"action": "accept", "content": {"approve": "true"}},
    ):
        model.will(*WRITE, *WRITTEN)
        paused = data(client.call("lead", unclear, prompt="Go."))
        assert paused["status"] == "paused"
    assert not out.exists()
    done = data(client.call("ergo_ask_again", APPROVE, sessionId=paused["sessionId"]))
    assert (done["text"], out.read_text()) == ("All done.", "exact words")
    shown = client.forms[-1]["message"]
    assert "lead > middle > leaf" in shown and "out.txt" in shown and "+exact words" in shown
    assert "always" not in shown

    options = [{"value": "pg", "label": "PostgreSQL"}, {"value": "lite"}]
    questions = [
        {"id": "db", "prompt": "Which?", "options": options, "allowOther": False},
        {"id": "name", "prompt": "Called?"},
    ]
    bad, good = ({"action": "accept", "content": {"db": db, "name": "N"}} for db in ("x", "pg"))
    model.will(calls("questionnaire", questions=questions), says("Noted."))
    assert data(client.call("lead", bad, good, prompt="Go."))["text"] == "Noted."
    assert json.loads(model.last_text()) == good["content"]
    field = client.forms[-1]["requestedSchema"]["properties"]["db"]
    if version == OLDER:
        assert (field["enum"], field["enumNames"]) == (["pg", "lite"], ["PostgreSQL", "lite"])
    else:
        assert field["oneOf"][0] == {"const": "pg", "title": "PostgreSQL"}
    assert client.forms[-1]["message"].startswith("That answer was not taken")
    model.will(calls("questionnaire", questions=questions))
    assert data(client.call("lead", bad, bad, bad, prompt="Go."))["status"] == "paused"


def test_a4_an_answer_covers_the_call_that_was_shown_once(ergo, model, root, connect):
    client = connect("--root", root, "-a", "leaf")
    append = calls("bash", command="echo x >> log")
    model.will(append, calls("bash", command="echo y >> log"))
    call = {"name": "leaf", "arguments": {"prompt": "Go."}}
    first = client.ask("tools/call", **call)
    (key,), state = first["inputRequests"], first["requestState"]
    session = key.rpartition("-")[0]
    everything = {f"{session}-{seq}": APPROVE for seq in range(40)}
    for forged in (
        call | {"requestState": state[:-4]},
        call | {"requestState": json.dumps({"session": session, "asked": [key]})},
        call | {"requestState": state, "arguments": {"prompt": "Other."}},
    ):
        assert client.ask("tools/call", **forged, inputResponses=everything)["code"] == -32602
    unsealed = {"name": "ergo_ask_again", "arguments": {"sessionId": session}}
    assert key in client.ask("tools/call", **unsealed, inputResponses=everything)["inputRequests"]
    assert not (ergo.cwd / "log").exists()
    for _ in range(2):
        again = client.ask("tools/call", **call, inputResponses=everything, requestState=state)
        assert "echo y" in str(again["inputRequests"]) and (ergo.cwd / "log").read_text() == "x\n"

    model.will(*(calls("write", path=f"{n}.txt", content="x") for n in range(9)), says("Nine."))
    paused = data(client.call("leaf", *[APPROVE] * 8, prompt="Go."))
    assert "ergo_ask_again" in paused["error"]  # before the client runs out of rounds
    done = client.call("ergo_ask_again", APPROVE, sessionId=paused["sessionId"])
    assert data(done)["text"] == "Nine."


def test_d7_without_elicitation_the_run_pauses_for_ergo_approve(ergo, model, root, connect):
    arguments = ("--root", root, "-a", "lead")
    client = connect(*arguments, version="2024-11-05", elicits=False)
    model.will(*WRITE, *WRITTEN)
    result = client.call("lead", prompt="Go.")
    text = result["content"][0]["text"]
    (approval,) = json.loads(ergo("approvals", "--json").stdout)
    session = approval["sessionId"]
    assert result["isError"] and f"`ergo approve {approval['id']}`" in text
    assert "lead > middle > leaf" in text and session in text
    assert "prompt was not taken" in str(client.call("lead", prompt="Yes.", sessionId=session))
    assert client.call("ergo_ask_again", sessionId=session)["isError"]
    assert not (ergo.cwd / "out.txt").exists()
    ergo("approve", approval["id"])
    assert data(connect(*arguments).call("ergo_result", sessionId=session))["text"] == "All done."
    another = connect(*arguments, "--permission-mode", "plan")
    assert "no such session" in str(another.call("ergo_result", sessionId=session))
    assert another.ask("tools/list")["tools"][0]["annotations"]["readOnlyHint"]


def test_a_form_is_answered_to_a_new_server(ergo, model, root, connect):
    call, arguments = {"name": "leaf", "arguments": {"prompt": "Go."}}, ("--root", root, "-aleaf")
    model.will(WRITE[-1], says("Wrote."))
    first = connect(*arguments).ask("tools/call", **call)
    call["inputResponses"] = dict.fromkeys(first["inputRequests"], APPROVE)
    done = connect(*arguments).ask("tools/call", **call, requestState=first["requestState"])
    assert data(done)["text"] == "Wrote." and (ergo.cwd / "out.txt").exists()
    (key,) = (ergo.config / "ergo/mcp").iterdir()
    assert not key.stat().st_mode & 0o077


def test_what_reaches_another_program_is_never_called_read_only(ergo, model, root, connect):
    ergo.config.mkdir(parents=True)
    settings = {"ergo": {"externalAgents": {"other": {"command": "x"}}}}
    (ergo.config / "settings.json").write_text(json.dumps(settings))
    write_agent(root, "user", role="meta", tools="read, mcp:*")
    for mode in ([], ["--permission-mode", "plan"]):
        client = connect("--root", root, "-a", "other", "-a", "user", *mode)
        for tool in client.ask("tools/list")["tools"][:2]:
            assert tool["annotations"]["openWorldHint"] and not tool["annotations"]["readOnlyHint"]


def test_a_package_offers_its_entry_and_its_templates(ergo, model, connect):
    write_agent(ergo.cwd, "writer", role="meta", tools="read")
    files = {
        "graphs/twice.yaml": "nodes:\n  one: {agent: writer, next: two}\n  two: {agent: writer}\n",
        "prompts/templates/pair.md": "Compare $1 with ${2:-nothing}.",
        "prompts/templates/all.md": "---\ndescription: Everything.\n---\nReview $@.",
    }
    for name, text in files.items():
        (ergo.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (ergo.cwd / name).write_text(text)
    ergo("package", "-graph", "twice")
    client = connect("--root", "dist/twice")
    model.will(says("1"), says("2"))
    assert data(client.call("twice", prompt="Go."))["text"] == "2"

    prompts = client.ask("prompts/list")["prompts"]
    assert {p["name"]: [a["name"] for a in p["arguments"]] for p in prompts} == {
        "all": ["arguments"],
        "pair": ["arg1", "arg2"],
    }

    def get(name, **arguments):
        found = client.ask("prompts/get", name=name, arguments=arguments)
        return found.get("message") or found["messages"][0]["content"]["text"]

    odd = "a\" 'b' $2\nc"
    assert get("pair", arg1=odd) == f"Compare {odd} with nothing."
    assert get("all", arguments="x y") == "Review x y."
    assert "needs 'arg1'" in get("pair") and "no argument 'z'" in get("all", z="")
    assert "no prompt" in get("review")


def test_bad_options_exit_2(ergo, root):
    assert "Did you mean 'lead'" in ergo("mcp", "serve", "--root", root, "-a", "led", code=2).stderr
    assert "Choose one with -a" in ergo("mcp", "serve", "--root", root, code=2).stderr
    assert "--http" in ergo("mcp", "serve", "--port", 1, code=2).stderr


def test_the_help_does_not_import_the_sdk():
    code = "import sys, ergo_cli.commands.mcp_serve; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

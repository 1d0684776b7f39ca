"""`ergo acp` as a process: its start, its end, and the sessions that outlast it."""

import json

import pytest

from ..core.kit import write_agent
from ..core.model_server import CHAT, HOLD
from .editor_kit import WITH_FORMS, Editor
from .models import calls, says
from .test_acp import DONE, SLEEPER, is_gone, partly

TOOLS = '''
import atexit, os, sys
from ergo_runtime import ToolContext, tool
from ergo_runtime.events import Question

print("imported")
atexit.register(print, "exited")

@tool(tier="read_only")
async def noisy(context: ToolContext) -> object:
    """Make noise."""
    print("printed", repr(sys.stdin.read()), flush=True)
    os.system("echo spawned")
    fields = {"seats": {"type": "integer", "minimum": 1}, "deck": {"enum": [1, 2]}}
    return await context.put_question(Question("Where?", {"type": "object", "properties": fields}))

TOOLS = [noisy]
'''


def test_end_of_input_leaves_no_process_and_sessions_that_load(ergo, model):
    write = calls("write", path="a", content="new\n")
    thought = CHAT.reply(
        *CHAT.thinking("Hm."), *CHAT.call("bash", json.dumps({"command": SLEEPER}))
    )
    model.will(thought, write, write, *[says()] * 3)
    with Editor(ergo) as editor:
        unused, working = editor.new(), editor.new()
        editor.begin("Sleep.")
        editor.choose("allow_once")
        editor.until_shown("begun")
        waiting = []
        for _ in range(2):
            waiting.append(editor.new())
            editor.begin("Write.")
            editor.request()
    assert editor.process.returncode == 0 and is_gone(ergo.cwd / "pid")
    approvals = json.loads(ergo("approvals", "--json").stdout)
    ergo("deny", next(each["id"] for each in approvals if each["sessionId"] == waiting[1]))

    with Editor(ergo) as editor:
        listed = editor.call("session/list", cwd=str(ergo.cwd))["sessions"]
        titles = {each["sessionId"]: each["title"] for each in listed}
        assert titles == {working: "Sleep.", waiting[0]: "Write.", waiting[1]: "Write."}
        assert "belongs to" in editor.load(working, ergo.home)["message"]
        assert "modes" in editor.load(working)
        assert editor.text("user_message_chunk") == "Sleep."
        assert editor.text("agent_thought_chunk").startswith("Hm.")
        assert [card["status"] for card in editor.cards()] == ["failed"]
        editor.load(waiting[0])
        asked = editor.choose("allow_once")["toolCall"]
        editor.until_shown("Done.")
        assert [card["toolCallId"] for card in editor.cards()] == [asked["toolCallId"]]
        assert asked["content"][0]["oldText"] is None and (ergo.cwd / "a").read_text() == "new\n"
        assert "modes" in editor.load(unused) and editor.prompt("Hi.") == DONE
        assert editor.call("session/close", sessionId=unused) == {}
        assert editor.prompt("Hi.")["code"] == -32002


def test_a_crashed_run_goes_on_only_when_asked_and_never_in_a_looser_mode(ergo, model):
    model.will(partly("So", then=HOLD), calls("bash", command="touch a"), says())
    with Editor(ergo, "--permission-mode", "bypassPermissions") as editor:
        session = editor.new()
        assert editor.opened["modes"]["availableModes"][-1]["id"] == "bypassPermissions"
        editor.begin("Go.")
        editor.until_shown('"So"')
        editor.process.kill()
    with Editor(ergo, "--max-turns", 1) as editor:
        assert editor.load(session)["modes"]["currentModeId"] == "default"
        assert "did not end" in editor.request()["params"]["toolCall"]["title"]
        assert len(model.requests) == 1
        turn = editor.begin("/resume")  # as from a client that never showed the offer
        assert "touch a" in editor.choose("reject_once")["toolCall"]["title"]
        assert editor.reply(turn) == {"stopReason": "max_turn_requests"}
    assert not (ergo.cwd / "a").exists()


def test_m10_a_tool_has_neither_stdout_nor_stdin_and_asks_by_form(ergo, model):
    for folder in (ergo.cwd, ergo.home / "twin"):
        write_agent(folder, "own", tools="noisy", role="meta")
        (folder / "kit.py").write_text(TOOLS)
        (folder / "pyproject.toml").write_text('[tool.ergo]\ntools = "kit:TOOLS"\n')
    model.will(calls("noisy"), says())
    with Editor(ergo, "--trust", capabilities=WITH_FORMS) as editor:
        editor.new()
        turn = editor.begin("Go.")
        for seats, words in ((0, "Where?"), (3, "not taken")):
            form = editor.request()
            assert words in form["params"]["message"]
            assert form["params"]["requestedSchema"]["properties"]["seats"]["type"] == "integer"
            content = {"seats": seats, "deck": "2"}
            editor.post(id=form["id"], result={"action": "accept", "content": content})
        assert editor.reply(turn) == DONE
        assert json.loads(model.last_text()) == {"seats": 3, "deck": 2}
        assert not editor.new(ergo.home / "twin") and "'kit'" in editor.opened["message"]
        editor.process.terminate()
        assert editor.process.wait(20) == 0
    assert all(word in editor.stderr() for word in ("imported", "printed ''", "spawned", "exited"))


def test_a_missing_model_or_key_is_the_prompts_error(ergo):
    with Editor(ergo) as editor:
        editor.new()
        assert "ERGO_MODEL" in editor.prompt("Hi.")["message"]
        ergo.config.mkdir(parents=True, exist_ok=True)
        (ergo.config / "settings.json").write_text('{"ergo": {"model": "anthropic/m"}}')
        editor.new()
        assert "ANTHROPIC_API_KEY" in editor.prompt("Hi.")["message"]
        assert editor.call("session/list") == {"sessions": []}


def test_requests_before_the_end_of_input_are_answered_and_bad_flags_exit(ergo):
    new = {"id": 1, "method": "session/new", "params": {"cwd": str(ergo.cwd), "mcpServers": []}}
    first = json.loads(ergo("acp", input="\ufeff" + json.dumps(new)).stdout.splitlines()[0])
    assert first["result"]["sessionId"]
    assert "--cwd" in ergo("acp", "--cwd", ".", code=2).stderr
    assert "not a permission mode" in ergo("acp", "--permission-mode", "x", code=2).stderr


@pytest.mark.parametrize("paused", [False, True])
def test_a_stricter_mode_also_holds_for_ergo_approve(ergo, model, paused):
    model.will(*(calls("write", path=path, content="x") for path in ("../out", "a")), says())
    with Editor(ergo, "--permission-mode", "acceptEdits") as editor:
        session = editor.new()
        turn, request = editor.begin("Go."), editor.request()
        if paused:
            editor.choose("no such option", request)
            assert "waits for an answer" in editor.reply(turn)["message"]
        for mode in ("plan", "default"):
            assert editor.set_mode(mode) == {}
    (approval,) = json.loads(ergo("approvals", "--json").stdout)
    ergo("approve", approval["id"], code=3)
    assert (ergo.cwd.parent / "out").exists() and not (ergo.cwd / "a").exists()
    assert "mode changed" in ergo("sessions", "show", session).stdout

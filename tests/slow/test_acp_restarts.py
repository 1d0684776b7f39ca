"""`ergo acp` over several processes: the sessions that outlast one."""

import json

from ..cli.editor_kit import Editor
from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from ..cli.test_acp import DONE, SLEEPER, is_gone, partly
from ..core.model_server import CHAT, HOLD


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


def test_a_missing_model_or_key_is_the_prompts_error(ergo):
    with Editor(ergo) as editor:
        editor.new()
        assert "ERGO_MODEL" in editor.prompt("Hi.")["message"]
        ergo.config.mkdir(parents=True, exist_ok=True)
        (ergo.config / "settings.json").write_text('{"ergo": {"model": "anthropic/m"}}')
        editor.new()
        assert "ANTHROPIC_API_KEY" in editor.prompt("Hi.")["message"]
        assert editor.call("session/list") == {"sessions": []}

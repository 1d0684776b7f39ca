"""`ergo acp` as a process: its start, its streams and its end."""

import json

import pytest

from ..core.kit import write_agent
from .editor_kit import WITH_FORMS, Editor
from .models import calls, says
from .test_acp import DONE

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

"""`ergo acp`, driven by acpx and by the official TypeScript SDK."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from ..cli.editor_kit import Editor
from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from ..cli.test_acp import DONE, is_gone
from ..core.mcp_kit import Lab
from .acp_kit import REPOSITORY, acpx, example_agent, installed, typescript_sdk


def run(ergo, *command, code=0):
    done = subprocess.run(
        list(map(str, command)),
        cwd=ergo.cwd,
        env=ergo.env | {"DO_NOT_TRACK": "1", "NO_UPDATE_NOTIFIER": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def test_the_sdks_schema_takes_all_that_the_quick_tests_are_sent():
    env = os.environ | {"ACP_SCHEMA": str(typescript_sdk() / "schema/v1/schema.json")}
    tests = [
        "tests/cli/test_acp.py",
        "tests/cli/test_acp_sessions.py",
        "tests/slow/test_acp_restarts.py",
    ]
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *tests], cwd=REPOSITORY, env=env, check=True
    )


def test_a_client_on_the_typescript_sdk_works_and_loads(ergo, model):
    options = [{"value": "sqlite"}, {"value": "pg"}]
    question = {"id": "db", "prompt": "Which?", "options": options, "allowOther": False}
    model.will(
        calls("questionnaire", questions=[question]),
        calls("todo", action="add", text="Write"),
        calls("subagent", agent="coding-agent", task="Write it."),
        calls("write", path="a", content="pg\n"),
        *map(says, ("Wrote.", "Done.", "Nothing more.")),
    )
    script = Path(__file__).with_name("acp_client.mjs")
    done = run(
        ergo, "node", script, typescript_sdk(), *ergo.argv, "acp", "--context-window", 99_000
    )
    seen = json.loads(done.stdout)
    assert done.stderr == ""  # where the SDK reports what it can't parse
    assert (seen["stops"], seen["exits"]) == (["end_turn"] * 2, [0, 0])
    assert seen["requests"][1] == "chief-agent > coding-agent: write a"
    assert json.loads(model.requests[1].body["messages"][-1]["content"]) == {"db": "pg"}
    texts = [u["content"]["text"] for u in seen["updates"] if "message" in u["sessionUpdate"]]
    assert texts == ["Done.", "Go.", "Done.", "Nothing more."]
    diffs = [c for u in seen["updates"] if "toolCallId" in u for c in u.get("content", ())]
    assert [c["newText"] for c in diffs if c["type"] == "diff"] == ["pg\n"] * 2
    assert {"plan", "usage_update"} <= {update["sessionUpdate"] for update in seen["updates"]}


def test_acpx_approves_denies_and_shows_an_error(ergo, model):
    command = [acpx(), "--agent", shlex.join([*ergo.argv, "acp"])]
    model.will(calls("write", path="a", content="1"), says("Written."))
    shown = run(ergo, *command, "--approve-all", "exec", "Write.").stdout
    assert "Written." in shown and "write a" in shown and (ergo.cwd / "a").exists()
    model.will(calls("write", path="b", content="1"), says("Refused."))
    run(ergo, *command, "--deny-all", "exec", "Write.", code=5)  # its code for a denial
    assert "Denied by the user" in model.last_text() and not (ergo.cwd / "b").exists()
    ergo.env |= {"ERGO_MODEL": "anthropic/m", "ERGO_BASE_URL": ""}
    done = run(ergo, *command, "exec", "Hi.", code=1)
    assert "ANTHROPIC_API_KEY" in done.stdout + done.stderr


def test_acpx_keeps_a_session_over_several_processes(ergo, model):
    command = [acpx(), "--agent", shlex.join([*ergo.argv, "acp"]), "--ttl", 1, "--format", "quiet"]
    model.will(says("One."), says("Two."))
    run(ergo, *command, "sessions", "new")
    try:
        said = [run(ergo, *command, "prompt", text).stdout for text in ("First.", "Second.")]
    finally:
        run(ergo, *command, "sessions", "close")
    assert said == ["One.\n", "Two.\n"]
    sent = [message["content"] for message in model.requests[-1].body["messages"][1:]]
    assert sent == ["First.", "One.", "Second."]


def test_the_editors_mcp_server_passes_the_gate_and_ends_with_the_input(ergo, model):
    package = "@modelcontextprotocol/server-everything"
    script = installed("acp-mcp", f"{package}@2026.8.31") / package / "dist/index.js"
    shell = f'echo $$ > "$PID_FILE"; exec node {shlex.quote(str(script))} stdio'
    env = [{"name": "PID_FILE", "value": str(ergo.home / "pid")}]
    servers = [
        {"name": "My Tools", "command": "/bin/sh", "args": ["-c", shell], "env": env},
        {"name": "broken", "type": "http", "url": "nowhere", "headers": []},
    ]
    model.will(calls("mcp__My-Tools__echo", message="ping"), *[says()] * 3)
    with Editor(ergo) as editor:
        editor.new(servers=servers)
        turn = editor.begin("Echo.")
        assert "echo" in editor.choose("allow_once")["toolCall"]["title"]
        assert editor.reply(turn) == DONE and "ping" in model.last_text()
        assert "Skipped the editor's MCP server 'broken'" in editor.text()
        assert editor.prompt("/mcp:My-Tools:simple-prompt") == DONE
        assert "simple prompt" in model.last_text()
        editor.new()
        assert editor.prompt("Hi.") == DONE and not any("mcp" in name for name in model.tools(3))
    assert is_gone(ergo.home / "pid")


def test_the_editors_http_server_gets_its_headers_and_the_log_does_not(ergo, model, tmp_path):
    (tmp_path / "lab").mkdir()
    lab, header = Lab(tmp_path / "lab"), {"name": "Authorization", "value": "Bearer sesame-12345"}
    model.will(calls("mcp__web__echo", text="ping sesame"), says())
    with lab.web_server("echo", authorization=header["value"]) as server, Editor(ergo) as editor:
        editor.new(
            servers=[{"name": "web", "type": "http", "url": server.url, "headers": [header]}]
        )
        turn = editor.begin("Echo.")
        editor.choose("allow_once")
        assert editor.reply(turn) == DONE and "ping sesame" in model.last_text()
    assert len(lab.received("tools/call")) == 1
    log = ergo("sessions", "export", "--format", "ergo").stdout
    assert "ping sesame" in log and "sesame-12345" not in log


def test_an_external_agents_own_calls_and_requests_reach_the_editor(ergo):
    command, *args = example_agent()
    agents = {"example": {"command": command, "args": args}}
    ergo.config.mkdir(parents=True)
    (ergo.config / "settings.json").write_text(json.dumps({"ergo": {"externalAgents": agents}}))
    with Editor(ergo, "-a", "example") as editor:
        editor.new()
        turn = editor.begin("Go.")
        assert editor.choose("allow_once")["toolCall"]["title"].startswith("example: ")
        assert editor.reply(turn) == DONE
        assert {"read", "edit"} <= {card["kind"] for card in editor.cards()}
        assert {card["status"] for card in editor.cards()} == {"completed"}
        assert "broke off" not in editor.text() and editor.text().count("Perfect") == 1

import json
import os
import select
import signal
import subprocess

import pytest

from ..core.kit import write_agent
from ..core.model_server import CHAT, HEAD, HOLD, MESSAGES, chunk, whole
from .models import calls, events_of, says

BYPASS = ("--permission-mode", "bypassPermissions")


def spawn(ergo, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*ergo.argv, *arguments], cwd=ergo.cwd, env=ergo.env, **pipes)


def settings(ergo, **values):
    ergo.config.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"theme": "Pi's own", "ergo": values}, indent=2)
    (ergo.config / "settings.json").write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_a_pipe_gets_the_final_answer_alone(ergo, model):
    (ergo.cwd / "a.txt").write_text("inside")
    looking = CHAT.reply(*CHAT.text("Let me look."), *CHAT.call("read", '{"path": "a.txt"}'))
    model.will(looking, says("**It** says \x1b[2Jinside \ud800."))
    done = ergo("run", "Read it.")
    assert done.stdout == "**It** says \\x1b[2Jinside \ufffd.\n"
    assert done.stderr == "[chief-agent] read a.txt\n"
    assert "inside" in model.last_text() and "subagent" in model.tools()


def test_json_is_one_event_a_line_and_ends_with_the_result(ergo, model):
    model.will(calls("subagent", agent="scout", task="Look."), says("a\u2028b"), says("Done."))
    events = events_of(ergo("run", "Go.", "--json"))
    assert [event["type"] for event in events].count("result") == 1
    assert (events[-1]["status"], events[-1]["text"]) == ("completed", "Done.")
    assert events[-1]["sessionId"] == events[0]["sessionId"]
    finished = next(event for event in events if event["type"] == "agent_finished")
    assert (finished["agents"], finished["text"]) == (["chief-agent", "scout"], "a\u2028b")


def test_l1_stdin_is_read_only_for_a_dash(ergo, model):
    model.will(says(), says())
    with spawn(ergo, "run", "Go.") as process:
        assert process.wait(60) == 0
    ergo("run", "-", input="\ufeffFrom a pipe: é")
    assert model.last_text() == "From a pipe: é"


@pytest.mark.parametrize(
    ("answer", "code", "status"),
    [
        (whole(401, {"error": {"message": "Bad key."}}), 1, "failed"),
        (CHAT.reply(*CHAT.text("Half"), reason="length"), 4, "stopped"),
        (CHAT.reply(reason="content_filter"), 1, "refused"),
        (calls("ls"), 4, "stopped"),
    ],
)
def test_l2_a_run_that_does_not_complete_says_so(ergo, model, answer, code, status):
    model.will(answer, answer)
    assert (
        events_of(ergo("run", "Go.", "--max-turns", 1, "--json", code=code))[-1]["status"] == status
    )
    done = ergo("run", "Go.", "--max-turns", 1, code=code)
    assert done.stdout == "" and done.stderr


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_l2_a_closed_pipe_gives_no_traceback(ergo, model, flags):
    model.will(says())
    with spawn(ergo, "run", "Go.", *flags) as process:
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (1, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_l2_d6_a_signal_ends_a_grandchilds_command(ergo, model, number):
    os.mkfifo(ergo.cwd / "alive")
    model.will(
        calls("subagent", agent="coding-agent", task="a"),
        calls("subagent", agent="worker", task="b"),
        calls("bash", command="sleep 99 > alive; touch late"),
    )
    with spawn(ergo, "run", "Go.", "--json", *BYPASS) as process, open(ergo.cwd / "alive") as held:
        process.send_signal(number)
        assert process.wait(60) == 130
        assert json.loads(process.stdout.readlines()[-1])["status"] == "cancelled"
        assert select.select([held], [], [], 0)[0], "the command still holds the pipe"
    assert len(model.requests) == 3 and not (ergo.cwd / "late").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-a", "scuot"), "Did you mean 'scout'"),
        (("-a", "web-researcher"), "web_search"),
        (("--root", "nowhere"), "no such folder"),
        (("--cwd", "nowhere"), "not there"),
        (("--permission-mode", "yolo"), "not a permission mode"),
        (("--deny", "bsh(rm *)"), "Did you mean 'bash'"),
        (("--allow", "bash(git"), "not a rule"),
        (("--idle-timeout", "0"), "finite number"),
        (("-c",), "No session"),
        (("--session", "../x"), "no session"),
    ],
)
def test_bad_input_exits_2_before_any_request(ergo, model, arguments, cause):
    assert cause in ergo("run", "Go.", *arguments, code=2).stderr
    assert not model.requests and not (ergo.config / "ergo").exists()


def test_with_no_model_the_error_says_how_to_choose_one(ergo):
    assert "ERGO_MODEL" in ergo("run", "Go.", code=2).stderr


def test_the_entry_is_the_declared_or_the_only_agent(ergo, model):
    write_agent(ergo.cwd / "r", "one", "I am one.")
    model.will(says(), says())
    ergo("run", "Go.", "--root", "r")
    write_agent(ergo.cwd / "r", "two", "I am two.")
    assert "one, two" in ergo("run", "Go.", "--root", "r", code=2).stderr
    (ergo.cwd / "r/package.json").write_text('{"ergo": {"entryAgent": "two"}}')
    ergo("run", "Go.", "-root", "r")
    assert "I am one." in model.system(0) and "I am two." in model.system(1)


def test_every_depth_has_the_runs_model_unless_it_is_routed(ergo, model):
    root = ergo.cwd / "r"
    write_agent(root, "top", role="main", tools="subagent", delegates="mid")
    write_agent(root, "mid", role="sub", tools="subagent", delegates="low", model="big")
    write_agent(root, "low", model="inherit")
    down = [calls("subagent", agent=name, task="x") for name in ("mid", "low")]
    model.will(*down, says(), says(), says())
    ergo("run", "Go.", "--root", "r", "-a", "top")
    assert [request.body["model"] for request in model.requests] == ["m", "big", "m", "big", "m"]


def test_a_routed_provider_gets_neither_the_runs_address_nor_its_key(ergo, model):
    write_agent(ergo.cwd / "r", "far", provider="anthropic", model="x")
    model.will(MESSAGES.says())
    env = {"ERGO_API_KEY": "the-runs-own-key", "ANTHROPIC_BASE_URL": f"{model.origin}/far"}
    ergo("run", "Go.", "--root", "r", env=env)
    assert model.requests[0].path == "/far/v1/messages"
    assert "the-runs-own-key" not in str(model.requests[0].headers)


def test_a6_with_nobody_attached_the_request_is_saved_and_approved_later(ergo, model, tmp_path):
    model.will(calls("subagent", agent="worker", task="x"), calls("bash", command="echo x >> log"))
    paused = ergo("run", "Go.", code=3)
    [request] = json.loads(ergo("approvals", "--json").stdout)
    assert (request["tool"], request["agents"]) == ("bash", ["chief-agent", "worker"])
    assert request["arguments"] == {"command": "echo x >> log"} and request["id"] in paused.stderr
    assert request["id"] in ergo("run", "More.", "-c", code=2).stderr
    assert not (ergo.cwd / "log").exists()

    model.will(says("Logged."), says("All done."))
    ergo.env.pop("ERGO_BASE_URL")
    assert ergo("approve", request["id"], cwd=tmp_path).stdout == "All done.\n"
    ergo("approve", request["id"], code=2)
    assert (ergo.cwd / "log").read_text() == "x\n" and ergo("approvals", "--json").stdout == "[]\n"


def test_the_model_is_told_why_a_call_was_denied(ergo, model):
    model.will(calls("write", path="a", content="\x1b[8mhidden\n"), says())
    result = events_of(ergo("run", "Go.", "--json", code=3))[-1]
    assert "+\\x1b[8mhidden" in ergo("approvals").stdout
    ergo("deny", result["approvals"][0]["id"], "--reason", "Wrong file.")
    assert "Wrong file." in model.last_text() and not (ergo.cwd / "a").exists()


def test_continue_restores_agent_model_and_denials_but_no_bypass(ergo, model):
    model.will(says("First."))
    ergo("run", "One.", "-a", "worker", "--deny", "read(a)", "--allow", "bash", *BYPASS)
    del ergo.env["ERGO_MODEL"], ergo.env["ERGO_BASE_URL"]
    model.will(calls("read", path="a"), calls("bash", command="touch b"))
    ergo("run", "Two.", "--continue", code=3)
    sent = model.requests[0].body["messages"]
    assert [message["content"] for message in sent[1:]] == ["One.", "First.", "Two."]
    assert "subagent" not in model.tools() and "denies it" in model.last_text()


def test_j4_a_session_goes_on_in_its_own_folder_with_its_own_root(ergo, model, tmp_path):
    write_agent(tmp_path / "r", "lister", tools="ls")
    (ergo.cwd / "here.txt").touch()
    model.will(says())
    session = events_of(ergo("run", "One.", "--root", "../r", "--json"))[-1]["sessionId"]
    model.will(calls("ls"), says())
    ergo("run", "Two.", "-c", cwd=ergo.home, code=2)
    ergo("run", "Two.", "--session", session, cwd=ergo.home)
    assert model.tools() == ["ls"] and "here.txt" in model.last_text()
    ergo.cwd.rename(tmp_path / "moved")
    assert (
        f"{ergo.cwd}: The working folder is not there"
        in ergo("run", "x", "--session", session, cwd=ergo.home, code=2).stderr
    )


def test_j2_a_session_in_use_is_busy(ergo, model):
    model.will([HEAD + chunk(*CHAT.text("Hm")), HOLD])
    with spawn(ergo, "run", "One.", "--json") as holder:
        try:
            session = json.loads(holder.stdout.readline())["sessionId"]
            assert "busy" in ergo("run", "Two.", "--session", session, code=1).stderr
        finally:
            holder.kill()
    model.will(says())
    ergo("run", "Two.", "-c")


def test_b5_a_key_reaches_neither_a_child_nor_the_log(ergo, model):
    settings(ergo, passEnv="WANTED")
    model.will(
        calls("bash", command="env; cat /proc/$PPID/environ | tr '\\0' '\\n' | grep ERGO_API"),
        says(),
    )
    env = {"ERGO_API_KEY": "sk-0123456789abcdef", "OTHER_TOKEN": "ghp_other", "WANTED": "passed-on"}
    done = ergo("run", "Go.", "--json", *BYPASS, env=env)
    everything = done.stdout + next((ergo.config / "ergo/sessions").iterdir()).read_text()
    assert "passed-on" in everything
    assert "sk-0123456789abcdef" not in everything and "ghp_other" not in everything


def test_settings_give_the_model_and_rules_and_flags_outrank_them(ergo, model):
    del ergo.env["ERGO_MODEL"], ergo.env["ERGO_BASE_URL"]
    settings(
        ergo,
        model="openai-chat/set",
        baseUrl=model.url,
        permissionMode="AcceptEdits",
        deny="write(a), write(b)",
    )
    model.will(
        calls("write", path="b", content=""), calls("write", path="c", content=""), says(), says()
    )
    ergo("run", "Go.")
    ergo("run", "Go.", "-m", "openai-chat/flag")
    assert [path.name for path in ergo.cwd.iterdir()] == ["c"]
    assert [request.body["model"] for request in model.requests[2:]] == ["set", "flag"]
    assert "no key" in ergo("run", "Go.", "-m", "anthropic/x", code=2).stderr


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"denny": []}, "Did you mean 'deny'"),
        ({"maxTurns": "many"}, "maxTurns"),
        ({"deny": ["a b"]}, "not a rule"),
    ],
)
def test_bad_settings_are_named_with_their_file(ergo, model, values, cause):
    settings(ergo, **values)
    error = ergo("run", "Go.", code=2).stderr
    assert "settings.json" in error and cause in error


@pytest.mark.parametrize("by_settings", [True, False])
def test_retry_and_parallel_tools_can_be_turned_off(ergo, model, by_settings):
    if by_settings:
        settings(ergo, retry=False, parallelTools=False)
    else:
        ergo.env |= {"ERGO_RETRY": "0", "ERGO_PARALLEL_TOOLS": "False"}
    two = CHAT.reply(*CHAT.call("ls", "{}"), *CHAT.call("ls", "{}", id="c2", index=1))
    model.will(two, whole(503), says())
    events = events_of(ergo("run", "Go.", "--json", code=1))
    kinds = [event["type"] for event in events if event["type"].startswith("tool_")]
    assert kinds == ["tool_started", "tool_finished"] * 2 and len(model.requests) == 2


def test_s13_a_silent_model_is_tried_again_after_the_idle_timeout(ergo, model):
    model.will([HEAD, HOLD], says())
    done = ergo("run", "Go.", "--idle-timeout", "0.5")
    assert done.stdout == "Done.\n" and "Trying again" in done.stderr


def test_a_plain_run_imports_nothing_heavy(ergo, model):
    model.will(says())
    log = ergo("run", "Go.", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "aiohttp" in imported
    assert not imported & {"rich", "pydantic", "copier", "jinja2", "git", "pathspec"}


def test_a_request_can_be_denied_after_its_folder_is_gone(ergo, model):
    model.will(calls("bash", command="touch a"))
    request = events_of(ergo("run", "Go.", "--json", code=3))[-1]["approvals"][0]["id"]
    ergo.cwd.rmdir()
    ergo("approve", request, cwd=ergo.home, code=2)
    ergo("deny", request, cwd=ergo.home)
    assert ergo("approvals", "--json", cwd=ergo.home).stdout == "[]\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"ergo": {"deny": ["bash"], "deny": ["write"]}}', "'deny' is there twice"),
        ('{"deny": ["bash"], "theme": "dark"}', "'deny' would do nothing"),
        ('{"Ergo": {"deny": ["bash"]}}', "'Ergo' would do nothing"),
    ],
)
def test_a_limit_in_the_settings_is_never_passed_over(ergo, text, cause):
    ergo.config.mkdir(parents=True, exist_ok=True)
    (ergo.config / "settings.json").write_text(text)
    assert cause in ergo("run", "Go.", code=2).stderr


def test_closed_standard_streams_count_as_empty_ones(ergo, model):
    model.will(says())
    ergo.argv = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *ergo.argv]
    ergo("run", "Go.")
    ergo("run", "-", code=2)
    assert len(model.requests) == 1

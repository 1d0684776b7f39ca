import asyncio
import json
import os
import re
import resource
import stat
import subprocess

import pytest

from ergo_runtime import FileStore, Runtime

from ..core.kit import write_agent
from ..core.model_server import CHAT, HEAD, HOLD, chunk
from .models import calls, events_of, says
from .test_run import BYPASS, settings, spawn

DOWN = [
    calls("subagent", agent="coding-agent", task="a"),
    calls("subagent", agent="worker", task="b"),
]
UP = [says("b"), says("a"), says("All done.")]
APPEND = calls("bash", command="echo x >> log")


def waiting(ergo):
    [request] = json.loads(ergo("approvals", "--json", cwd=ergo.home).stdout)
    return request


def pause(ergo, model, *answers, flags=()):
    model.will(*answers)
    return events_of(ergo("run", "Go.", "--json", *flags, code=3))[-1]["approvals"][0]["id"]


def send(ergo, session_or_request, text, **settings):
    runtime = Runtime(store=FileStore(ergo.config / "ergo/sessions"))
    asyncio.run(runtime.send(session_or_request.partition("-")[0], text, **settings))


def test_a5_another_process_steers_a_run_in_the_middle_of_a_call(ergo, model):
    os.mkfifo(ergo.cwd / "gate")
    model.will(calls("bash", command="cat gate"), says("A"), says("B"))
    with spawn(ergo, "run", "Go.", "--json", *BYPASS) as process:
        session = json.loads(process.stdout.readline())["sessionId"]
        with open(ergo.cwd / "gate", "w") as gate:
            send(ergo, session, "later", follow_up=True)
            send(ergo, session, "one")
            send(ergo, session, "two")
            gate.write("result")
        assert json.loads(process.stdout.readlines()[-1])["text"] == "B"
    heard = json.dumps(model.requests[-1].body["messages"][3:])
    assert re.findall(r'result|one|two|"A"|later', heard) == [
        "result",
        "one",
        "two",
        '"A"',
        "later",
    ]


def test_a1_a4_j2_of_several_approvals_at_once_only_one_runs_the_call(ergo, model):
    request = pause(ergo, model, *DOWN, APPEND)
    model.will(*UP)
    racers = [spawn(ergo, "approve", request) for _ in range(3)]
    *losers, winner = sorted((*racer.communicate(), racer.wait()) for racer in racers)
    assert winner[::2] == (b"All done.\n", 0)
    for _, errors, code in losers:
        assert code and (b"busy" in errors or b"no open approval" in errors)
    assert ((ergo.cwd / "log").read_text(), len(model.requests)) == ("x\n", 3)


def test_a3_a_kill_during_a_command_asks_and_a_kill_during_a_request_does_not(ergo, model):
    os.mkfifo(ergo.cwd / "alive")
    model.will(*DOWN, calls("bash", command="echo x >> log; sleep 99 > alive"))
    with spawn(ergo, "run", "Go.", *BYPASS) as process, open(ergo.cwd / "alive") as held:
        assert "busy" in ergo("resume", code=1).stderr
        process.kill()
        held.read()  # the command ends with its run
    assert "before a crash" in ergo("resume", code=3).stderr
    request = waiting(ergo)
    assert request["agents"] == ["chief-agent", "coding-agent", "worker"]

    model.will([HEAD + chunk(*CHAT.text("Hm")), HOLD])
    with spawn(ergo, "deny", request["id"], "--reason", "It ran.", "--json") as process:
        next(line for line in process.stdout if b"text_delta" in line)
        process.kill()
    model.will(*UP)
    assert ergo("resume").stdout == "All done.\n" and b"It ran." in model.requests[0].raw
    assert (ergo.cwd / "log").read_text() == "x\n"
    assert "has ended" in ergo("resume", code=2).stderr


def test_j1_j3_a_full_disk_keeps_an_approved_call_for_when_there_is_room(ergo, model):
    request = pause(ergo, model, APPEND)
    [log] = ergo.config.glob("ergo/sessions/*.jsonl")
    room = (log.stat().st_size + 400,) * 2
    done = subprocess.run(
        [*ergo.argv, "approve", request],
        env=ergo.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, room),
    )
    assert done.returncode == 1 and f"{log}: " in done.stderr and "resume" in done.stderr
    assert not (ergo.cwd / "log").exists()
    model.will(says())
    assert "incomplete last entry" in ergo("resume").stderr
    assert (ergo.cwd / "log").read_text() == "x\n"


def test_j4_a_request_outlasts_its_folders_move(ergo, model, tmp_path):
    request = pause(ergo, model, APPEND)
    ergo.cwd.rename(tmp_path / "moved")
    error = ergo("approve", request, cwd=tmp_path / "moved", code=2).stderr
    assert f"{ergo.cwd}: " in error and "Move it back" in error
    (tmp_path / "moved").rename(ergo.cwd)
    model.will(says())
    ergo("approve", request)
    assert (ergo.cwd / "log").read_text() == "x\n"


def test_a_wrong_id_or_command_changes_nothing(ergo, model):
    assert "ergo run" in ergo("resume", code=2).stderr
    request = pause(ergo, model, APPEND)
    [log] = ergo.config.glob("ergo/sessions/*.jsonl")
    before = log.read_bytes()
    for cause, *words in [
        ("ergo approvals", "approve", f"{request}0"),
        ("ergo approvals", "deny", "../x-1"),
        ("ergo approvals", "approve", log.stem),
        ("no session", "resume", "nowhere"),
        ("not a question", "answer", request, "yes"),
        ("above 0", "resume", "--max-cost", "nan"),
    ]:
        assert cause in ergo(*words, code=2).stderr
    assert log.read_bytes() == before


def test_a4_always_allows_a_rule_and_no_more(ergo, model):
    request = pause(ergo, model, calls("bash", command="touch a"))
    assert waiting(ergo)["rules"][0] in ergo("approvals").stdout
    model.will(calls("bash", command="touch a"), calls("bash", command="rm a"))
    ergo("approve", request, "--always", code=3)
    assert waiting(ergo)["arguments"] == {"command": "rm a"}


def test_d7_a_grandchilds_question_is_answered_or_declined(ergo, model):
    item = {"id": "db", "prompt": "Which?", "options": [{"value": "pg"}], "allowOther": False}
    form = calls("questionnaire", questions=[item])
    write_agent(ergo.cwd, "top", role="main", tools="subagent", delegates="coding-agent")
    write_agent(ergo.cwd, "coding-agent", role="sub", tools="subagent", delegates="worker")
    write_agent(ergo.cwd, "worker", tools="questionnaire")
    request = pause(ergo, model, *DOWN, form, flags=("--root", ".", "-a", "top"))
    assert "ergo answer" in ergo("approve", request, code=2).stderr
    assert "pg" in ergo("answer", request, "db=mysql", code=2).stderr
    model.will(form)
    ergo("answer", request, "PG", code=3)
    assert model.last_text() == '{"db":"pg"}'
    model.will(*UP)
    ergo("deny", waiting(ergo)["id"], "--reason", "Asked already.")
    assert b"Asked already." in model.requests[0].raw


def test_a_plan_is_carried_out_only_once_it_is_approved(ergo, model):
    plan = calls("propose_plan", plan="Append.", steps=["Append"])
    worker = [calls("subagent", agent="worker", task="b"), APPEND, says()]
    request = pause(ergo, model, *worker, plan, flags=("--plan", *BYPASS))
    assert not (ergo.cwd / "log").exists()
    model.will(*worker, says())
    ergo("approve", request)
    assert (ergo.cwd / "log").read_text() == "x\n"


@pytest.mark.parametrize("limit", ["turns", "tokens"])
def test_d4_a_budget_exits_4_and_a_larger_one_goes_on(ergo, model, limit):
    settings(ergo, **{f"max{limit.title()}": 1})
    model.will(*DOWN, *UP)
    assert "ergo resume" in ergo("run", "Go.", code=4).stderr
    ergo("resume", code=4)
    assert len(model.requests) == 1
    assert ergo("resume", f"--max-{limit}", 10**6).stdout == "All done.\n"


def test_what_a_run_stores_is_private_under_any_umask(ergo, model):
    (ergo.cwd / "a").write_text("old")
    before = os.umask(0)
    try:
        request = pause(ergo, model, calls("write", path="a", content="new"))
        model.will(APPEND)
        ergo("approve", request, code=3)
        send(ergo, request, "Hello.")
    finally:
        os.umask(before)
    stored = list(ergo.config.glob("ergo/**/*"))
    assert {".jsonl", ".inbox"} <= {path.suffix for path in stored}
    assert [path for path in stored if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@pytest.mark.parametrize("limit", ["turns", "tokens"])
def test_d4_a_budget_stop_names_the_flag_to_raise(ergo, model, limit):
    model.will(calls("ls"), says("Done."))
    done = ergo("run", "Go.", f"--max-{limit}", 1, "--json", code=4)
    assert events_of(done)[-1]["limit"] == limit and f"a larger --max-{limit}." in done.stderr
    assert ergo("resume", f"--max-{limit}", 1_000_000).stdout == "Done.\n"


def test_a_large_budget_of_turns_lifts_the_default_ceiling(ergo, model):
    model.will(*(calls("ls", limit=n + 1) for n in range(205)), says("Done."))
    assert ergo("run", "Go.", "--max-turns", 300).stdout == "Done.\n"

"""Requests that meet a run between two of its states. The service runs in the test's process."""

import asyncio
import json
import sqlite3
import threading
from contextlib import closing

import pytest

from ergo_agent.listening import Listener, WebServer
from ergo_agent.settings import Settings
from ergo_runtime import Budget, schema_limits
from ergo_service.api.app import build_app
from ergo_service.callers import Caller
from ergo_service.config import Config
from ergo_service.service import open_service
from ergo_service.storage import claiming, runs, steering

from ..conftest import Ergo
from .access_kit import named
from .kit import TOKEN, Client, Puppet, call, prepare, script, slow, until
from .test_operations import measure

WRITING = call("write", path="raced.txt", content="x")


class Rig:
    def __init__(self, ergo, puppet):
        prepare(ergo, puppet)
        for name, tools in [("asker", "read"), ("pair", "subagent\ndelegates: asker")]:
            text = f"---\nname: {name}\ndescription: It.\ntools: {tools}\n---\nWork.\n"
            (ergo.home / f"root/agents/{name}.md").write_text(text)
        self.cwd, self.puppet, self.file = ergo.cwd, puppet, ergo.home / "data/ergo.db"
        self.config = Config(
            env=ergo.env,
            data=ergo.home / "data",
            cwd=ergo.cwd,
            root=ergo.home / "root",
            agent="lead",
            settings=Settings(model="openai-chat/m", base_url=puppet.url),
            token=TOKEN,
            concurrency=2,
            drain_seconds=0,
        )
        self.listener, self.closing = Listener("127.0.0.1", 0), threading.Event()
        self.api = Client(self.listener.socket.getsockname()[1])

    async def serve(self):
        async with open_service(self.config) as self.service:
            web = WebServer(build_app(self.service))
            serving = asyncio.create_task(web.serve([self.listener.socket]))
            await asyncio.to_thread(self.closing.wait)
            web.should_exit = True
            await serving

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.file, timeout=30)) as db, db:
            return db.execute(statement, values).fetchall()


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Puppet() as puppet:
        made = Rig(Ergo(tmp_path_factory.mktemp("races").resolve()), puppet)
        thread = threading.Thread(target=asyncio.run, args=[made.serve()])
        thread.start()
        try:
            made.api.get("/healthz")
            yield made
        finally:
            made.closing.set()
            thread.join()


@pytest.fixture
def hold(rig, monkeypatch):
    """The model's reply "Held." waits for this event."""
    usual, release = rig.puppet.play, threading.Event()
    release.waiting = []

    def play(step, place):
        if step == "Held.":
            release.waiting.append(place)
            release.wait(60)
        return usual(step, place)

    monkeypatch.setattr(rig.puppet, "play", play)
    yield release
    release.set()


def just_before_rest(monkeypatch, change):
    """Makes this change as a run first comes to rest, too late for its worker to see."""
    usual, changes = runs.came_to_rest, [change]

    def came_to_rest(db, run_id, **rest):
        if changes:
            changes.pop()(db, runs.find(db, run_id))
        usual(db, run_id, **rest)

    monkeypatch.setattr(runs, "came_to_rest", came_to_rest)


def texts(api, run):
    listed = api.get(f"/v1/runs?sessionId={run['sessionId']}")["items"]
    return [api.wait(one)["text"] for one in reversed(listed)]


def test_a_follow_up_that_the_run_just_misses_starts_the_next(rig, monkeypatch):
    body = {"id": "a" * 16, "message": {"role": "user", "content": [{"type": "text", "text": "P"}]}}
    posting = "INSERT INTO inbox (session_id, id, body) VALUES (?, ?, ?)"
    row = body["id"], json.dumps(body).encode()
    just_before_rest(monkeypatch, lambda db, r: db.exec_driver_sql(posting, (r.session_id, *row)))
    run = rig.api.run("First.")
    assert texts(rig.api, run) == ["First.", "You said: P"]
    assert not rig.api.get(f"/v1/sessions/{run['sessionId']}/inbox")["items"]


def test_a_follow_up_that_is_stored_after_the_end_starts_the_next(rig, monkeypatch, hold):
    usual, run = steering.listening, rig.api.start("Held.")

    def listening(*arguments):
        found = usual(*arguments)
        hold.set()
        rig.api.wait(run)
        return found

    monkeypatch.setattr(steering, "listening", listening)
    rig.api.post(f"/v1/runs/{run['id']}/follow-up", {"text": "Late."})
    assert texts(rig.api, run) == ["Held.", "You said: Late."]


def test_a_cancel_that_comes_as_the_run_pauses_ends_it(rig, monkeypatch):
    operator = Caller("operator", "operator", frozenset())
    just_before_rest(monkeypatch, lambda db, run: steering.cancel(db, run.id, operator))
    run = rig.api.run(WRITING, "Never.")
    asked = rig.api.get(f"/v1/approvals?status=all&sessionId={run['sessionId']}")["items"]
    assert (run["status"], [one["status"] for one in asked]) == ("cancelled", ["void"])


def test_a_decision_that_comes_while_a_sibling_works_is_taken(rig, hold):
    (rig.cwd / ".env").touch()
    asking = script(call("read", path=".env"), "Asked.")
    tasks = [{"agent": "asker", "task": task} for task in (asking, script("Held."))]
    run = rig.api.start(call("subagent", tasks=tasks), "Both.", agent="pair")
    (asked,) = until(lambda: rig.api.get(f"/v1/approvals?sessionId={run['sessionId']}")["items"])
    rig.api.post(f"/v1/approvals/{asked['id']}/deny")
    assert rig.api.get(f"/v1/runs/{run['id']}")["status"] == "running"
    hold.set()
    assert rig.api.wait(run)["text"] == "Both."
    assert rig.api.get(f"/v1/approvals/{asked['id']}")["status"] == "denied"


def stopped_after_a_decision(rig, *steps):
    """The worker that was to take the decision can't go on with the run."""
    run = rig.api.run(*steps)
    rig.sql("UPDATE runs SET budget = ? WHERE id = ?", b"damaged", run["id"])
    rig.api.post(f"/v1/approvals/{run['approvals'][0]['id']}/approve")
    assert rig.api.wait(run)["status"] == "stopped"
    rig.sql("UPDATE runs SET budget = NULL WHERE id = ?", run["id"])
    return run


def test_a_stopped_run_keeps_its_decision_and_goes_on_at_the_next(rig):
    both = [call("write", path=name, content="x") for name in ("one.txt", "two.txt")]
    run = stopped_after_a_decision(rig, both, "Done.")
    rig.api.post(f"/v1/approvals/{run['approvals'][1]['id']}/approve")
    assert rig.api.wait(run)["text"] == "Done."
    assert (rig.cwd / "one.txt").exists() and (rig.cwd / "two.txt").exists()


def test_a_session_goes_on_past_a_run_that_stopped_with_a_decision(rig):
    run = stopped_after_a_decision(rig, WRITING, "Never.")
    assert rig.api.run("Next.", sessionId=run["sessionId"])["text"] == "Next."
    assert rig.api.get(f"/v1/approvals/{run['approvals'][0]['id']}")["status"] == "void"
    assert not (rig.cwd / "raced.txt").exists()


def test_resuming_a_run_that_never_began_does_not_cancel_a_later_one(rig):
    first = rig.api.run("First.")
    later = rig.api.run(WRITING, "Later.", sessionId=first["sessionId"])
    rig.sql("UPDATE runs SET status = 'stopped', first_seq = NULL WHERE id = ?", first["id"])
    refused = rig.api.post(f"/v1/runs/{first['id']}/resume", code=409)
    assert (refused["error"]["code"], rig.api.wait(later)["status"]) == ("superseded", "paused")


def test_a_request_whose_commit_was_unsure_makes_one_run(rig, monkeypatch):
    dialect = rig.service.database._writer._engine.dialect
    usual, prompts = dialect.do_commit, []

    def commit(connection):
        usual(connection)
        if prompts and rig.sql("SELECT 1 FROM runs WHERE title = ?", prompts[0]):
            prompts.clear()
            error = sqlite3.OperationalError("disk I/O error")
            error.sqlite_errorcode = sqlite3.SQLITE_IOERR
            raise error

    monkeypatch.setattr(dialect, "do_commit", commit)
    prompts.append("Unsure.")
    body, key = {"prompt": "Unsure."}, {"Idempotency-Key": "unsure"}
    rig.api.post("/v1/runs", body, headers=key, code=503)
    assert rig.api.post("/v1/runs?wait=50", body, headers=key, code=200)["status"] == "completed"
    assert len(rig.sql("SELECT 1 FROM runs WHERE title = 'Unsure.'")) == 1

    prompts.append("Unkeyed.")
    chat = {"model": "lead", "messages": [{"role": "user", "content": "Unkeyed."}]}
    reply = rig.api.request("POST", "/v1/chat/completions", chat)
    assert (reply.status, reply.headers["X-Should-Retry"]) == (503, "false")


def test_callers_take_turns_and_a_queued_run_keeps_what_it_needs(rig, hold):
    api, other = rig.api, named(rig.api)
    earlier = api.run("Earlier.", agent="plain-model")
    held = [api.start("Held.") for _ in range(2)]
    until(lambda: len(hold.waiting) == 2)
    many = [api.start(slow(0.01, f"Run {number}.")) for number in range(8)]
    one = other.start("Mine.")
    old = api.post("/v1/attachments?name=old.txt", b"Of quinces.")["id"]
    queued = api.start("Read.", sessionId=earlier["sessionId"], attachments=[old])

    rig.sql("UPDATE attachments SET created = 1")
    api.post("/v1/attachments", b"Newer.")
    path = f"/v1/sessions/{earlier['sessionId']}"
    for change, body in [("branch", {"to": 0}), ("undo", {}), ("compact", {})]:
        assert api.post(f"{path}/{change}", body, code=409)["error"]["code"] == "run-active"
    fork = api.post(f"{path}/fork")
    assert fork["status"] is None and not api.get(f"/v1/runs?sessionId={fork['id']}")["items"]
    with rig.service.database._reading.connect() as db:
        assert one["sessionId"] in claiming.unattended(db, 2**40, 2)

    hold.set()
    assert {api.wait(run)["status"] for run in (*held, *many, one, queued)} == {"completed"}
    sent = b"".join(seen.raw for seen in rig.puppet.requests)
    assert sent.index(b"Mine.") < sent.index(b"Run 7.") and b"Of quinces." in sent
    assert api.run("Forked.", sessionId=fork["id"])["agent"] == "plain-model"


def test_a_summary_waits_for_a_worker_and_can_be_cancelled(rig, hold, monkeypatch):
    api, run = rig.api, rig.api.run("figs " * 2000)
    api.run("dates " * 2000, sessionId=run["sessionId"])
    usual, path = rig.puppet.answer, f"/v1/sessions/{run['sessionId']}"
    monkeypatch.setattr(rig.puppet, "answer", lambda _: rig.puppet.play("Held.", 0))
    summary = api.post(f"{path}/compact?wait=0", code=202)
    until(lambda: hold.waiting)
    assert api.post(f"/v1/runs/{summary['id']}/cancel?wait=50")["status"] == "cancelled"
    assert api.get(path)["status"] == "completed"

    monkeypatch.setattr(rig.puppet, "answer", usual)
    assert api.post(f"{path}/compact")["summary"]
    assert len(api.get(f"/v1/runs?sessionId={run['sessionId']}")["items"]) == 2
    assert api.run("On.", sessionId=run["sessionId"])["agent"] == "lead"


def test_a_summary_is_metered_and_held_to_the_budget(rig, monkeypatch):
    api, first = rig.api, rig.api.run("figs " * 2000)
    api.run("dates " * 2000, sessionId=first["sessionId"])
    path = f"/v1/sessions/{first['sessionId']}"
    with monkeypatch.context() as patch:
        patch.setattr(rig.service.hosting, "budget", Budget(tokens=1))
        patch.setattr("ergo_runtime.compaction.on_request._window", lambda _: 2000)
        assert api.post(f"{path}/compact", code=400)["error"]["code"] == "budget"
    before = measure(api)["ergo_unpriced_replies_total",]
    api.post(f"{path}/compact")
    assert measure(api)["ergo_unpriced_replies_total",] == before + 1


def test_a_slow_schema_holds_up_nobody_else(rig, monkeypatch):
    usual, loops = schema_limits._from_a_child, []

    def from_a_child(job):
        loops.append(asyncio._get_running_loop())
        return usual(job)

    monkeypatch.setattr(schema_limits, "_from_a_child", from_a_child)
    run = rig.api.run('"ab"', outputSchema={"type": "string", "pattern": "^ab+$"})
    assert (run["output"], loops) == ("ab", [None, None])


def test_the_log_has_a_runs_notices_but_not_what_the_model_is_told(rig, caplog):
    rig.api.run("private words", outputSchema={"type": "integer"}, budget={"turns": 2})
    run = rig.api.run("Hello.", budget={"cost": 1})
    (notice,) = [record for record in caplog.records if record.levelname == "WARNING"]
    assert "can't be enforced" in notice.message and notice.run_id == run["id"]


def test_only_an_admin_on_this_machine_can_start_a_model_server(rig):
    body, relayed = {"prompt": "Hi.", "model": "Local/absent.gguf"}, {"X-Forwarded-For": "::1"}
    assert rig.api.post("/v1/runs", body, headers=relayed, code=403)
    assert "no such model file" in rig.api.post("/v1/runs", body, code=400)["error"]["message"]

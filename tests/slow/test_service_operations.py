"""Drains and retention, each of which starts servers of its own."""

import json
import re
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from ..core.model_server import CHAT, ModelServer
from ..service.conftest import puppet as puppet
from ..service.kit import TOKEN, Server, call, prepare, until
from ..service.test_operations import measure


def test_a_drain_ends_waits_keeps_secrets_and_exits_cleanly(ergo, puppet):
    secrets = {"ERGO_WEBHOOK_SECRET_SPARE": "hush-hush-1", "ERGO_TEMPORAL_API_KEY": "hush-hush-2"}
    holding = call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done")
    arguments = *prepare(ergo, puppet), "--permission-mode", "bypassPermissions"
    with Server(ergo, *arguments, "--concurrency", 1, env=secrets) as server:
        api, run = server.api, server.api.start(holding, "A private prompt.")
        until((ergo.cwd / "began").exists)
        api.start("Queued.")
        now = measure(api)
        assert now["ergo_active_runs",] == now["ergo_queue_depth",] == 1
        assert now["ergo_queue_age_seconds",] > 0
        if sys.platform == "linux":
            shown = Path(f"/proc/{server.process.pid}/environ").read_text()
            assert "HOME=" in shown and not re.search(f"hush|{TOKEN}", shown)
        with ThreadPoolExecutor() as pool, api.events(f"/v1/runs/{run['id']}/events") as events:
            waiting = pool.submit(api.wait, run)
            server.process.terminate()
            assert "result" not in [event["type"] for event in events]
            assert waiting.result()["status"] == "running"
        fault = api.get("/readyz", code=503)["error"]
        assert fault["code"] == "draining" and "shutting down" in fault["message"]
        api.get("/healthz")
        (ergo.cwd / "go").touch()
        assert server.process.wait(60) == 0
    lines = [json.loads(line) for line in server.log.splitlines()]
    started = next(line for line in lines if line["message"] == "run started")
    assert (started["run_id"], started["session_id"]) == (run["id"], run["sessionId"])
    assert not re.search(f"private prompt|hush|{TOKEN}", server.log)


def test_spending_is_counted_and_a_later_signal_ends_a_drain(ergo):
    usage = {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 7}}
    more = "-m", "openai-chat/gpt-4o", "--drain-seconds", 600
    with ModelServer() as model, Server(ergo, *prepare(ergo, model), *more) as server:
        model.answers += CHAT.reply(*CHAT.text("Hello."), usage), [600.0]
        cost = server.api.run()["cost"]
        server.api.start()
        until(lambda: len(model.requests) == 2)
        now = measure(server.api)
        assert (now["ergo_tokens_total", "input"], now["ergo_tokens_total", "output"]) == (1000, 7)
        assert now["ergo_cost_dollars_total",] == (cost or 0)
        assert now["ergo_unpriced_replies_total",] == (cost is None)
        until(lambda: server.process.send_signal(signal.SIGTERM) or server.process.poll())
        assert server.process.returncode == 130


def test_retention_deletes_only_what_is_idle(ergo, puppet):
    arguments = *prepare(ergo, puppet), "--data", "data", "--allow", "write(undoable)"
    with Server(ergo, *arguments) as server:
        api = server.api
        used, _, fresh = (
            api.post(f"/v1/attachments?name={n}.txt", f"File {n}.".encode())["id"] for n in range(3)
        )
        old = api.run(call("write", path="undoable", content="x"), "Done.")
        paused = api.run(call("write", path="other", content="x"), "Done.", attachments=[used])
        recent, stranded = api.run("Hello."), api.run("Hello.")
        limited = api.run(call("read", path="undoable"), "Never.", budget={"turns": 1})
        loud = api.run(call("bash", command="seq 20000"), "Done.")
        for asked in loud["approvals"]:
            api.post(f"/v1/approvals/{asked['id']}/approve")
        api.wait(loud)
        said = api.request("GET", f"/v1/sessions/{loud['sessionId']}/export?format=jsonl").raw
        output = Path(re.search(r'"saved":"([^"]+)"', said.decode())[1])
        assert output.exists() and limited["status"] == "stopped"
        server.stop()
    vaults = ergo.cwd / "data/checkpoints"
    assert any(path.is_dir() for path in vaults.iterdir())
    with closing(sqlite3.connect(ergo.cwd / "data/ergo.db", isolation_level=None)) as db:
        db.execute("UPDATE sessions SET updated = 1 WHERE id != ?", [recent["sessionId"]])
        db.execute("UPDATE runs SET updated = 1 WHERE id != ?", [recent["id"]])
        db.execute("UPDATE runs SET status = 'stopped', claims = 20 WHERE id = ?", [stranded["id"]])
        db.execute("UPDATE sessions SET status = 'stopped' WHERE id = ?", [stranded["sessionId"]])
        db.execute("UPDATE attachments SET created = 1 WHERE id != ?", [fresh])
        with Server(ergo, *arguments, "--keep-days", 30) as server:
            server.expect('"sessions":3,"attachments":1')
            assert server.api.wait(stranded)["status"] == "stopped" and not output.exists()
            server.api.get(f"/v1/runs/{old['id']}", code=404)
            assert old["sessionId"] not in "".join(db.iterdump())
            assert not any(path.is_dir() for path in vaults.iterdir())
            assert {key for (key,) in db.execute("SELECT id FROM attachments")} == {used, fresh}
            server.api.post(f"/v1/approvals/{paused['approvals'][0]['id']}/approve")
            assert (server.api.wait(paused)["text"], server.api.wait(recent)) == ("Done.", recent)

"""What a worker does with a run that it can't simply advance."""

import sqlite3
from contextlib import closing

import pytest

from .kit import call


def database_of(server):
    return server.ergo.config / "ergo/service/ergo.db"


def test_the_operators_named_workspace_does_not_open_the_data_folder(api, server, puppet):
    reading = call("read", path=str(database_of(server)))
    run = api.run(reading, "Done.", workspace="beside-the-database")
    assert run["status"] == "completed"
    assert "outside the workspace" in puppet.requests[-1].body["messages"][-1]["content"]


def test_a_decision_on_a_question_that_is_gone_does_not_stop_the_run(api, server):
    run = api.run(call("write", path="decided.txt", content="x"), "Done.")
    key, gone = run["approvals"][0]["id"], f"{run['sessionId']}-1"
    with closing(sqlite3.connect(database_of(server), timeout=30)) as db, db:
        db.execute(
            "INSERT INTO approvals (id, session_id, run_id, owner, body, state, decision, created)"
            " SELECT ?, session_id, run_id, owner, body, 'decided', ?, created"
            " FROM approvals WHERE id = ?",
            (gone, b'{"approved": true}', key),
        )
    api.post(f"/v1/approvals/{key}/approve")
    assert api.wait(run)["text"] == "Done."
    assert api.get(f"/v1/approvals/{gone}")["status"] == "void"


@pytest.mark.parametrize(("lost", "outcome"), [(19, "completed"), (20, "stopped")])
def test_a_run_that_keeps_losing_its_workers_stops_until_it_is_resumed(api, server, lost, outcome):
    first = api.run(call("write", path=f"lost-{lost}.txt", content="x"), "Denied.")
    run = api.start("Done.", sessionId=first["sessionId"])
    with closing(sqlite3.connect(database_of(server), timeout=30)) as db, db:
        db.execute("UPDATE runs SET claims = ? WHERE id = ?", (lost, run["id"]))
    api.post(f"/v1/approvals/{first['approvals'][0]['id']}/deny")
    run = api.wait(run)
    assert run["status"] == outcome
    if outcome == "stopped":
        assert run["errorCode"] == "workers-lost"
        api.post(f"/v1/runs/{run['id']}/resume")
    assert api.wait(run)["text"] == "Done."


def test_a_run_that_cannot_start_fails_and_its_session_goes_on(api, server):
    folder = server.ergo.config / "ergo/service/workspaces/operator/gone"
    first = api.run("First.", workspace="gone")
    folder.rmdir()
    failed = api.run("Never.", sessionId=first["sessionId"])
    assert (failed["status"], failed["firstSeq"]) == ("failed", None)
    assert "working folder is not there" in failed["error"]
    folder.mkdir()
    assert api.run("Again.", sessionId=first["sessionId"])["text"] == "Again."

"""`ergo serve --temporal` and `ergo worker`, on a real Temporal."""

import base64
import json
import re
import shutil
import signal
import subprocess

import pytest

from ..conftest import Ergo
from ..service.kit import call, slow, status, until
from .cluster_kit import Cluster
from .servers_kit import Temporal, steady_port

BYPASS = ("--permission-mode", "bypassPermissions")


@pytest.fixture
def cluster(ergo, temporal, postgres):
    with Cluster(ergo, temporal, postgres.new_database(), *BYPASS) as started:
        started.serve()
        yield started


def ask(temporal, *words):
    command = [temporal.program("temporal"), *words, "--address", temporal.address, "-o", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, env={"HOME": "/"})
    return json.loads(done.stdout)


def workflow_id(cluster, run):
    return f"ergo-{cluster.sql('SELECT id FROM deployment')[0][0]}-{run['sessionId']}"


def workflow(temporal, cluster, run):
    return ask(temporal, "workflow", "describe", "-w", workflow_id(cluster, run))


def is_over(temporal, cluster, run):
    return "closeTime" in workflow(temporal, cluster, run)["workflowExecutionInfo"]


def reaches(api, run, wanted):
    def look():
        return (found := api.get(f"/v1/runs/{run['id']}"))["status"] == wanted and found

    return until(look, lambda: api.get(f"/v1/runs/{run['id']}"), 90)


def effect(name):
    return call("bash", command=f"echo x >> {name}")


def held(name):
    """A command that goes on until the test makes the file `go`."""
    return call("bash", command=f"echo x >> {name}; until [ -e go ]; do sleep 0.1; done")


def test_paused_and_throttled_runs_hold_no_worker_and_temporal_gets_only_ids(cluster, temporal):
    api, _ = cluster.api, cluster.worker("--concurrency", 1)
    paused = api.run(effect("secret-name"), "Secret words.", permissionMode="default")
    assert paused["status"] == "paused"
    until(lambda: is_over(temporal, cluster, paused))

    throttled = reaches(
        api, api.start(status(429, "At last.", **{"Retry-After": "3600"})), "throttled"
    )

    def history(run):
        return json.dumps(ask(temporal, "workflow", "show", "-w", workflow_id(cluster, run)))

    until(lambda: "TIMER_STARTED" in history(throttled))
    api.post(f"/v1/approvals/{paused['approvals'][0]['id']}/approve")
    assert reaches(api, paused, "completed")["text"] == "Secret words."
    api.post(f"/v1/runs/{throttled['id']}/resume")
    assert reaches(api, throttled, "completed")["text"] == "At last."
    for run in (paused, throttled):
        payloads = re.findall(r'"data": "([^"]*)"', history(run))
        values = [json.loads(base64.b64decode(payload)) for payload in payloads]
        assert {value for value in values if not isinstance(value, int | float)} == {
            run["sessionId"]
        }


def test_no_wake_up_is_lost_and_many_keep_the_history_short(cluster, temporal):
    api, worker = cluster.api, cluster.worker()
    run = api.run("First.")
    for turn in range(15):  # each comes as the workflow is ending
        assert api.run(f"{turn}", sessionId=run["sessionId"])["status"] == "completed"
    run = api.start(held("once"), "Done.", sessionId=run["sessionId"])
    until((cluster.ergo.cwd / "once").exists)

    def execution():
        return workflow(temporal, cluster, run)["workflowExecutionInfo"]["execution"]["runId"]

    def starts_anew():
        for _ in range(30):
            api.post(f"/v1/runs/{run['id']}/mode", {"permissionMode": "bypassPermissions"})
        return execution() != first

    first = execution()
    until(starts_anew)  # which cancels the activity
    (cluster.ergo.cwd / "go").touch()
    assert api.wait(run)["text"] == "Done."
    until(lambda: worker.said(run) == ["run started", "run completed"], lambda: worker.log)


def test_a_run_is_cancelled_by_its_user_and_only_moved_by_a_drain(cluster):
    api, first, folder = cluster.api, cluster.worker(), cluster.ergo.cwd
    doomed = reaches(api, api.start(slow(60, "Late.")), "running")
    assert api.post(f"/v1/runs/{doomed['id']}/cancel?wait=30")["status"] == "cancelled"

    run = api.start(held("one"), effect("two"), "Done.")
    until((folder / "one").exists)
    second = cluster.worker()
    first.process.send_signal(signal.SIGTERM)
    first.expect("Draining")
    later = api.run("Meanwhile.")
    (folder / "go").touch()
    assert reaches(api, run, "completed")["text"] == "Done."
    assert first.process.wait(60) == 0
    assert (first.said(later), second.said(run)[0]) == ([], "run resumed")
    assert (folder / "one").read_text() == (folder / "two").read_text() == "x\n"


def test_a_frozen_worker_can_do_nothing_once_another_has_its_run(cluster):
    api, frozen = cluster.api, cluster.worker()
    run = api.start(slow(2, effect("once")), slow(2, "Done."))
    until(lambda: cluster.model.requests)
    frozen.freeze()
    cluster.worker()
    until((cluster.ergo.cwd / "once").exists)
    frozen.thaw()
    frozen.expect("run left to another worker")
    assert api.wait(run)["text"] == "Done."
    assert (cluster.ergo.cwd / "once").read_text() == "x\n"


def test_an_outage_or_the_loss_of_temporal_only_delays_runs(ergo, postgres):
    with Temporal() as temporal, Cluster(ergo, temporal, postgres.new_database(), *BYPASS) as c:
        api, worker = c.serve(), c.worker()
        under_way = api.start(held("once"), "Done.")
        throttled = api.start(status(429, "At last.", **{"Retry-After": "3600"}))
        reaches(api, throttled, "throttled")
        until((ergo.cwd / "once").exists)
        temporal.kill()
        accepted = api.start("Accepted.")
        c.server.expect("Temporal is not available")
        temporal.start()
        assert reaches(api, accepted, "completed")["text"] == "Accepted."

        temporal.kill()
        for file in temporal.folder.glob("temporal.db*"):
            file.unlink()
        api.post(f"/v1/runs/{throttled['id']}/resume")
        temporal.start()
        assert reaches(api, throttled, "completed")["text"] == "At last."
        (ergo.cwd / "go").touch()
        assert api.wait(under_way)["text"] == "Done."
        assert "run resumed" not in worker.said(under_way)
        temporal.kill()
        assert worker.stop() == 0


def test_a_worker_on_another_database_takes_nothing_and_says_so(
    cluster, temporal, postgres, tmp_path
):
    stray = cluster.worker("--database", postgres.new_database(), ready=False)
    stray.expect("No `ergo serve --temporal` has used this worker's database")
    run = cluster.api.start("Mine.")
    cluster.server.expect("no worker polls the task queue")

    (tmp_path / "other").mkdir()
    with Cluster(
        cluster.ergo, temporal, postgres.new_database(), "--cwd", tmp_path / "other"
    ) as other:
        other.serve(), other.worker()
        assert other.api.run("Theirs.")["text"] == "Theirs."
        assert cluster.api.get(f"/v1/runs/{run['id']}")["status"] == "queued"
        other.sql(
            "UPDATE deployment SET id = :key", key=cluster.sql("SELECT id FROM deployment")[0][0]
        )
        copy = other.worker()  # as on a restored backup
        copy.expect("a session that this worker's database lacks")
    cluster.worker()
    assert reaches(cluster.api, run, "completed")["text"] == "Mine."


def test_wrong_options_for_temporal_are_explained(ergo, temporal):
    def refusal(*options):
        done = ergo("worker", "--temporal", *options, code=2)
        return done.stderr

    assert "can't be reached" in refusal(f"127.0.0.1:{steady_port()}")
    assert "HOST:PORT" in refusal("http://127.0.0.1")
    assert "no namespace 'other'" in refusal(temporal.address, "--temporal-namespace", "other")
    assert "TLS options" in refusal(temporal.address, "--temporal-tls")
    assert "none.pem" in refusal(temporal.address, "--temporal-ca", "none.pem")


def test_a_workspace_that_is_not_the_same_is_refused_until_it_is_accepted(cluster):
    api, ergo, home = cluster.api, cluster.ergo, cluster.root / "operator"
    worker, names = cluster.worker(), ("missing", "empty", "foreign", "stale")

    def writing(name, **fields):
        return api.start(call("write", path=name, content="x"), "Done.", **fields)

    def rested(run):
        until(lambda: "run completed" in worker.said(run), lambda: worker.log)
        return run

    first = {name: rested(writing("first", workspace=name)) for name in names}
    shutil.copytree(home / "stale", ergo.home / "backup")
    rested(writing("newer", workspace="stale"))
    shutil.rmtree(home / "foreign")
    (home / "missing").rename(home / "foreign")
    shutil.rmtree(home / "empty")
    (home / "empty").mkdir()
    shutil.rmtree(home / "stale")
    (ergo.home / "backup").rename(home / "stale")

    cluster.sql("UPDATE workspaces SET updated = 0")  # nobody has been at work in them lately

    runs = {name: writing("second", sessionId=run["sessionId"]) for name, run in first.items()}
    fresh = writing("third", workspace="missing")
    stopped = [reaches(api, run, "stopped") for run in (*runs.values(), fresh)]
    reasons = ["is missing", "made anew", "another folder", "older copy", "is missing"]
    for run, reason in zip(stopped, reasons, strict=True):
        assert (run["errorCode"], reason in run["error"]) == ("wrong-workspace", True)
    assert not (home / "missing").exists()
    assert not list(home.glob("*/second"))

    database = ("--database", cluster.database)
    assert "stale: it is an older copy" in ergo("workspaces", "check", *database, code=1).stdout
    ergo("workspaces", "accept", ergo.cwd, *database, code=2)
    assert ergo("workspaces", "accept", cluster.root, *database).stdout.count("Accepted") == 4
    ergo("workspaces", "check", *database)
    for run in stopped:
        assert api.post(f"/v1/runs/{run['id']}/resume?wait=50")["text"] == "Done."


def test_a_worker_without_the_volume_leaves_runs_to_one_that_has_it(cluster, tmp_path):
    api, folder, right = cluster.api, cluster.ergo.cwd, cluster.worker()
    git = ["git", "-C", folder]
    subprocess.run([*git, "init", "-q"], check=True)
    run = api.run(call("bash", command="git clean -xfd; ls -A"), "Done.")
    until(lambda: "run completed" in right.said(run))
    edit = api.run(call("write", path="new", content="x"), "Done.", sessionId=run["sessionId"])
    assert subprocess.check_output([*git, "status", "--porcelain"]) == b"?? new\n"
    assert right.stop() == 0
    assert api.post(f"/v1/sessions/{edit['sessionId']}/undo")["removed"] == ["new"]

    # In its own view of the files, it has empty folders of the same names.
    (elsewhere := tmp_path / "elsewhere").mkdir()
    machine = Ergo(elsewhere)
    mounts = ["--dev-bind", "/", "/", "--tmpfs", folder, "--tmpfs", cluster.root, "--chdir", folder]
    machine.argv = ["bwrap", "--die-with-parent", *mounts, *machine.argv]
    wrong = cluster.worker(ergo=machine)
    runs = [
        api.start(call("write", path="later", content="x"), "Done.", **fields)
        for fields in ({}, {"workspace": "new"})
    ]
    until(lambda: all(wrong.said(run) for run in runs), lambda: wrong.log)
    cluster.worker()
    assert [reaches(api, run, "completed")["text"] for run in runs] == ["Done."] * 2
    assert (folder / "later").exists()
    assert (cluster.root / "operator/new/later").exists()


def test_a_sandboxed_command_cannot_change_the_mark(cluster):
    api, _ = cluster.api, cluster.worker()
    tidying = call("bash", command="rm -rf .ergo-workspace; mv .ergo-workspace x; touch ran")
    run = api.run(tidying, "Done.", workspace="own")
    folder = cluster.root / "operator/own"
    assert {path.name for path in folder.iterdir()} == {".ergo-workspace", "ran"}
    log = json.dumps(cluster.entries(run))
    assert "Read-only file system" in log

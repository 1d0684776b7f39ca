"""200 runs on three workers, while workers, the API and the database fail.

ERGO_FAULT_SEED and ERGO_FAULT_DATABASE (mysql or postgres) vary it. `-s` shows the figures.
"""

import os
import random
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from ..service.kit import Client, call, delegate, script, slow, until
from .cluster_kit import Cluster
from .servers_kit import MySQL, Postgres

SEED = int(os.environ.get("ERGO_FAULT_SEED", "1"))
DATABASE = {"mysql": MySQL, "postgres": Postgres}[os.environ.get("ERGO_FAULT_DATABASE", "mysql")]
FAULTS = ["kill", "kill", "kill", "freeze", "freeze", "api", "api", "database"]
RUNS, EFFECTS, TAKEOVER_SECONDS = 200, 4, 15
BROKEN = (OSError, HTTPException, ValueError)  # the last for a frame that was cut short


class User:
    """Submits one run until it is accepted, and follows it until it ends or pauses."""

    def __init__(self, number, dice, port, folder):
        self.number, self.api, self.delay = number, Client(port), dice.uniform(0, 3)
        self.files = [folder / f"effect-{number}-{n}" for n in range(EFFECTS)]
        a, b, c, d = (
            slow(dice.uniform(0.2, 1.2), call("bash", command=f"echo x >> {file.name}; sleep 0.2"))
            for file in self.files
        )
        self.prompt = script(a, delegate("helper", b, c, "Helped."), d, f"Done {number}.")
        self.run, self.events, self.resent, self.rejoined = None, [], 0, 0
        self.gone = False

    def act(self):
        time.sleep(self.delay)
        if self.number % 10 == 0:  # as if the first reply had been lost
            self._submit()
        while not (self.gone or self._submit()):
            self.resent += 1
            time.sleep(0.5)
        while not (self.gone or self._follow()):
            self.rejoined += bool(self.events)
            time.sleep(0.5)

    def effects(self):
        return [file.read_text().count("x") if file.exists() else 0 for file in self.files]

    def _submit(self):
        key = {"Idempotency-Key": f"user-{self.number}"}
        with suppress(*BROKEN):
            reply = self.api.request("POST", "/v1/runs", {"prompt": self.prompt}, key)
            assert reply.status in (200, 201, 503), reply.raw
            self.run = reply.json if reply.status < 300 else None
        return self.run

    def _follow(self):
        place = {"Last-Event-ID": str(self.events[-1]["id"])} if self.events else {}
        try:
            with self.api.events(f"/v1/runs/{self.run['id']}/events", place) as events:
                for event in events:
                    self.events += [event] if event["id"] else []
        except AssertionError as refusal:
            assert "(503," in str(refusal)
        except BROKEN:
            pass
        return self.events and self.events[-1]["type"] == "result"


class Storm:
    def __init__(self, cluster, database, dice):
        self.cluster, self.database_server, self.dice = cluster, database, dice
        cluster.serve()
        self.workers = [cluster.worker(ready=False) for _ in range(3)]
        self.takeovers, self.hit = [], dict.fromkeys(FAULTS, 0)

    def strike(self, fault, users):
        for worker in self.workers:
            worker.expect("joined Temporal")
        until(lambda: any(user.files[0].exists() for user in users), seconds=90)
        time.sleep(self.dice.uniform(0, 1.5))
        self.hit[fault] += getattr(self, fault)()

    def kill(self):
        worker = self._busy_worker()
        at = time.time()
        worker.stop(signal.SIGKILL)
        self.workers[self.workers.index(worker)] = self.cluster.worker(ready=False)
        return len(self._taken_over(worker, at))

    def freeze(self):
        """It wakes with replies in hand, while others are in the middle of its runs."""
        worker = self._busy_worker()
        at = time.time()
        worker.freeze()
        try:
            taken = self._taken_over(worker, at)
        finally:
            worker.thaw()
        until(lambda: not worker.runs() & {run["id"] for run in taken}, lambda: worker.log)
        for run in taken:
            assert "run left to another worker" in worker.said(run)
        return len(taken)

    def api(self):
        running = len(self._running())
        self.cluster.server.stop(signal.SIGKILL)
        self.cluster.serve()
        return running

    def database(self):
        running = len(self._running())
        self.database_server.kill()
        self.database_server.start()
        return running

    def _running(self):
        rows = self.cluster.sql("SELECT id, session_id FROM runs WHERE status = 'running'")
        return [{"id": key, "sessionId": session} for key, session in rows]

    def _busy_worker(self):
        return self.dice.choice(until(lambda: [w for w in self.workers if w.runs()]))

    def _taken_over(self, worker, at):
        """From the fault to the entry with which another worker goes on."""
        time.sleep(0.5)  # for a commit that was on its way
        held = worker.runs()
        taken = [run for run in self._running() if run["id"] in held]
        for run in taken:

            def going_on(run=run):
                time.sleep(0.1)
                return [e for e in self.cluster.entries(run) if e["at"] > at and _takes_up(e)]

            self.takeovers.append(until(going_on)[0]["at"] - at)
        return taken


def _takes_up(entry):
    goes_on = entry["type"] == "run_status" and entry["outcome"]["status"] == "running"
    return goes_on or entry["type"] == "run_started"


def check(user, cluster):
    """Gives the run's status."""
    run, log = user.api.get(f"/v1/runs/{user.run['id']}"), cluster.entries(user.run)
    effects = user.effects()
    assert max(effects) <= 1, f"an effect was doubled: {effects}"
    started = [
        e for e in user.events if e["type"] == "tool_started" and e["call"]["name"] == "bash"
    ]
    if run["status"] == "completed":
        assert (run["text"], effects) == (f"Done {user.number}.", [1] * EFFECTS)
        assert len(started) == EFFECTS
    else:  # only a command that was cut off needs a human
        assert run["status"] == "paused", run
        (approval,) = run["approvals"]
        assert "before a crash" in approval["reason"]
        assert approval["arguments"]["command"] == started[-1]["call"]["arguments"]["command"]
        assert all(effects[: len(started) - 1])
        assert not any(effects[len(started) :])

    seen = [event["id"] for event in user.events]
    assert [entry["seq"] for entry in log] == list(range(1, len(log) + 1))
    assert seen == sorted(set(seen)), "an event was repeated"
    told = ("run_started", "message", "tool_started", "agent_started", "agent_finished")
    assert {entry["seq"] for entry in log if entry["type"] in told} | {len(log)} <= set(seen)
    with user.api.events(f"/v1/runs/{run['id']}/events") as replay:
        assert [event for event in replay if event["id"]] == user.events
    return run["status"]


@pytest.mark.timeout(600)
def test_runs_survive_the_loss_of_workers_the_api_and_the_database(ergo, temporal):
    dice, bypass = random.Random(SEED), ("--permission-mode", "bypassPermissions")
    faults = dice.sample(FAULTS, len(FAULTS))
    with (
        DATABASE() as database,
        Cluster(ergo, temporal, database.new_database(), *bypass) as cluster,
        ThreadPoolExecutor(RUNS) as pool,
    ):
        users = [User(number, dice, cluster.port, ergo.cwd) for number in range(RUNS)]
        storm, acting = Storm(cluster, database, dice), []
        try:
            for turn, fault in enumerate(faults):
                wave = users[turn :: len(faults)]
                acting += [pool.submit(user.act) for user in wave]
                storm.strike(fault, wave)
            for future in acting:
                future.result(120)
        finally:
            for user in users:
                user.gone = True
            cluster.server.stop(signal.SIGKILL)  # which ends their streams
        cluster.serve()
        statuses = [check(user, cluster) for user in users]
        assert cluster.sql("SELECT COUNT(*) FROM runs") == [(RUNS,)]

    times = sorted(storm.takeovers)
    resent, rejoined = sum(u.resent > 0 for u in users), sum(u.rejoined > 0 for u in users)
    print(
        f"\nseed {SEED}, {DATABASE.__name__}: {statuses.count('paused')} paused; runs hit:"
        f" {storm.hit}; {resent} requests resent, {rejoined} streams resumed; takeover in seconds:"
        f" min {times[0]:.1f}, median {statistics.median(times):.1f},"
        f" p95 {times[len(times) * 95 // 100]:.1f}, max {times[-1]:.1f}"
    )
    assert all(storm.hit.values()), storm.hit
    assert rejoined
    assert statuses.count("completed") >= RUNS * 0.8
    assert times[-1] < TAKEOVER_SECONDS

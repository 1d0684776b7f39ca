"""The runbook's own commands, and the probes and retention, on each kind of database."""

import re
import secrets
import subprocess
from urllib.parse import urlsplit

import pytest

from ..cli.test_docs import SHELL
from ..service.kit import TOKEN, Client, Process, Puppet, Server, call, prepare, until
from ..service.test_operations import measure
from .servers_kit import Postgres
from .servers_kit import Server as Programs

RUNBOOK = [block.text for block in SHELL if block.page == "docs/runbook.md"]
COMMANDS = {
    "sqlite": ("sqlite3", "cp backup.db", ["sqlite3"]),
    "mysql": ("mysqldump", "mysql -e", ["mysqldump", "mysql"]),
    "postgres": ("pg_dump", "createdb", ["pg_dump", "createdb", "pg_restore", "psql"]),
}


@pytest.fixture(scope="module")
def puppet():
    with Puppet() as model:
        yield model


class Operator:
    """Has the clients set up for one database, and a name for its restored copy."""

    def __init__(self, ergo, kind, request):
        self.ergo, self.names, self.env = ergo, {}, dict(ergo.env)
        self.url, self.restored = "sqlite:///ergo.db", "sqlite:///restored.db"
        backup, restore, programs = COMMANDS[kind]
        self.backup = re.search(f"^{backup} .*backup.*", "".join(RUNBOOK), re.MULTILINE)[0]
        self.restore = next(text for text in RUNBOOK if text.startswith(restore))
        (folder := ergo.home / "bin").mkdir()
        for name in programs:
            (folder / name).symlink_to(Programs().program(name))
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"
        if kind != "sqlite":
            self._connect(request.getfixturevalue(kind).new_database())

    def _connect(self, url):
        at = urlsplit(url)
        self.names = {"ergo": at.path[1:], "restored": f"restored_{secrets.token_hex(6)}"}
        self.url, self.restored = url, at._replace(path=self.names["restored"]).geturl()
        self.env |= {"PGHOST": at.hostname, "PGPORT": str(at.port), "PGUSER": at.username}
        (self.ergo.home / ".my.cnf").write_text(
            f"[client]\nhost={at.hostname}\nport={at.port}\n"
            f"user={at.username}\npassword={at.password}\n"
        )

    def types(self, commands):
        commands = re.sub(r"\w+", lambda word: self.names.get(word[0], word[0]), commands)
        subprocess.run(["bash", "-ec", commands], cwd=self.ergo.cwd, env=self.env, check=True)


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_restore_keeps_what_was_stored_and_repeats_no_call(ergo, puppet, kind, request):
    operator = Operator(ergo, kind, request)
    arguments = *prepare(ergo, puppet), "--allow", "bash"
    holding = call("bash", command="touch began; until [ -e go ]; do sleep 0.05; done")
    effect = call("bash", command="echo x >> effects")
    with Server(ergo, *arguments, env={"ERGO_DATABASE_URL": operator.url}) as server:
        api = server.api
        done = api.run("Größe \x00 \N{OTTER} \\ '")
        paused = api.run(call("write", path="late.txt", content="x"), "Written.")
        running = api.start(holding, effect, "Done.")
        queued = api.start(effect, "Done.", sessionId=running["sessionId"])
        until((ergo.cwd / "began").exists)
        operator.types(operator.backup)
        (ergo.cwd / "go").touch()
        assert api.wait(queued)["status"] == "completed"
        forgotten = api.run("Later.")
        assert server.stop() == 0
    operator.types(operator.restore)
    restored = {"ERGO_DATABASE_URL": operator.restored}
    with Server(ergo, *arguments, env=restored) as server:
        api = server.api
        assert api.wait(done) == done
        api.get(f"/v1/runs/{forgotten['id']}", code=404)
        assert [api.wait(run)["status"] for run in (running, queued)] == ["cancelled"] * 2
        assert (ergo.cwd / "effects").read_text() == "x\nx\n"
        assert api.run("Again.", sessionId=done["sessionId"])["text"] == "Again."
        assert measure(api)["ergo_runs", "paused"] == 1
        api.post("/v1/attachments?name=unused.txt", b"Unused.")
        assert server.stop() == 0

    tidying = *arguments, "--keep-days", 1e-9
    with Process(ergo, "serve", "--port", 0, *tidying, env=restored) as other:
        with Server(ergo, *tidying, env=restored) as server:
            until(lambda: '"attachments":1' in server.log + other.log, lambda: server.log)
            listed = "/v1/sessions?all=true"
            until(
                lambda: [s["id"] for s in server.api.get(listed)["items"]] == [paused["sessionId"]]
            )
        assert "Retention has stopped" not in server.log + other.log
    with Server(ergo, *arguments, env=restored) as server:
        server.api.post(f"/v1/approvals/{paused['approvals'][0]['id']}/approve")
        assert server.api.wait(paused)["text"] == "Written."


def test_probes_follow_an_outage_and_the_log_has_no_password(ergo):
    with Postgres() as postgres:
        url = postgres.new_database().replace("ergo@", "ergo:unused-password@")
        with Server(ergo, "--database", url) as server:
            api = server.api
            assert measure(api)["ergo_database_up",] == 1
            postgres.stop()
            assert api.get("/readyz", code=503)["error"]["code"] == "database"
            api.get("/healthz")
            assert measure(api)["ergo_database_up",] == 0
            postgres.start()
            until(lambda: api.request("GET", "/readyz").status == 200)
            assert "is not ready" in server.log and "unused-password" not in server.log


def test_a_worker_serves_only_probes_and_drains(ergo, temporal, postgres):
    env = {"ERGO_TOKEN": TOKEN, "ERGO_TEMPORAL": temporal.address}
    env |= {"ERGO_DATABASE_URL": postgres.new_database(), "ERGO_TEMPORAL_TASK_QUEUE": "probes"}
    with Process(ergo, "worker", "--port", 0, env=env) as worker:
        api = Client(int(worker.expect(r"Serving at http://127\.0\.0\.1:(\d+)")[1]))
        assert api.get("/readyz", code=503)["error"]["code"] == "queue"
        with Server(ergo, env=env):
            until(lambda: api.request("GET", "/readyz").status == 200)
        assert measure(api)["ergo_active_runs",] == 0
        api.get("/v1/runs", code=404)
        assert worker.stop() == 0

"""`ergo serve --temporal` and its workers, as processes on real servers."""

import json
import signal
from contextlib import ExitStack
from datetime import datetime

from sqlalchemy import NullPool, create_engine, text

from ergo_service.storage.engines import database_url

from ..service.kit import Process, Puppet, Server, prepare
from .servers_kit import steady_port


class Worker(Process):
    def records(self):
        """The lines of its log that are whole."""
        return [json.loads(line) for line in self.log.split("\n")[:-1]]

    def said(self, run):
        return [line["message"] for line in self.records() if line.get("run_id") == run["id"]]

    def runs(self):
        """The ids of those that it is advancing, as far as it knows."""
        last = {line["run_id"]: line["message"] for line in self.records() if "run_id" in line}
        return {key for key, said in last.items() if said in ("run started", "run resumed")}

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Cluster(ExitStack):
    """Each process has its own data folder. They share the working folder and `root`."""

    def __init__(self, ergo, temporal, database, *arguments):
        super().__init__()
        self.ergo, self.database, self.port = ergo, database, steady_port()
        self.root = ergo.home / "workspaces"
        self.model = self.enter_context(Puppet())
        self.arguments = (
            *prepare(ergo, self.model),
            *("--temporal", temporal.address, "--database", database),
            *("--workspace-root", self.root, *arguments),
        )
        self._engine = create_engine(database_url(database), poolclass=NullPool)

    def serve(self):
        self.server = Server(self.ergo, *self._own(), port=self.port)
        self.api = self.enter_context(self.server).api
        return self.api

    def worker(self, *arguments, ready=True, ergo=None):
        started = self.enter_context(Worker(ergo or self.ergo, "worker", *self._own(), *arguments))
        if ready:
            started.expect("joined Temporal")
        return started

    def sql(self, statement, **values):
        with self._engine.begin() as db:
            found = db.execute(text(statement), values)
            return found.all() if found.returns_rows else None

    def entries(self, run):
        """Its session's log, each entry with its time in seconds under "at"."""
        query = "SELECT body FROM entries WHERE session_id = :key ORDER BY seq"
        found = [json.loads(bytes(body)) for (body,) in self.sql(query, key=run["sessionId"])]
        return [one | {"at": datetime.fromisoformat(one["timestamp"]).timestamp()} for one in found]

    def _own(self):
        return *self.arguments, "--data", self.ergo.home / f"data-{next(Process.numbers)}"

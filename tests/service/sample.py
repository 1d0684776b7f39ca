"""`python -m tests.service.sample` writes the sample database of a schema that is not released."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import ergo_agent

from ..conftest import Ergo
from .kit import Client, Puppet, Server, call, prepare, until
from .receiver_kit import SECRET, Receiver

SAMPLE = Path(__file__).parent / "samples" / "database-v1.sql"
AGENT_TOKEN = "ergo_the-samples-token-which-opens-nothing"
ATTACHMENT = b"An attached note.\n"


def stand_ins(folder, model):
    """What the sample has in place of this machine's paths and the model's address."""
    return {
        "/srv/sample": str(folder),
        "/opt/ergo_agent": str(Path(ergo_agent.__file__).parent),
        "http://model.invalid/v1": model.url,
    }


def _fill(ergo, model, app, path):
    flags = *prepare(ergo, model), "--database", f"sqlite:///{path}", "--webhook-attempts", 1000
    env = {"ERGO_WEBHOOKS": f"app={app.url}", "ERGO_WEBHOOK_SECRET": SECRET}
    with Server(ergo, *flags, env=env) as server:
        asked = {"name": "sample", "caller": "operator", "scopes": ["run", "approve"]}
        api = Client(server.port, server.api.post("/v1/tokens", asked)["token"])
        attachment = api.post("/v1/attachments?name=note.txt", ATTACHMENT)
        api.run("Hello.", attachments=[attachment["id"]], metadata={"ticket": "7"})
        paused = api.run(call("write", path="note.txt", content="Kept."), "Written.")
        until(lambda: app.of(paused))
        server.stop()


def _dump(db):
    """Like `iterdump`, but with the JSON in BLOBs as text that can be read and replaced."""
    ours = "FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
    for (statement,) in db.execute(f"SELECT sql {ours}"):
        yield " ".join(statement.split()) + ";\n"
    for (table,) in db.execute(f"SELECT name {ours} AND type = 'table'"):
        for row in db.execute(f"SELECT * FROM {table}"):
            yield f"INSERT INTO {table} VALUES ({', '.join(_literal(db, v) for v in row)});\n"


def _literal(db, value):
    if isinstance(value, bytes):
        return f"CAST({_literal(db, value.decode())} AS BLOB)"
    return repr(value) if isinstance(value, float) else db.execute(_QUOTE, [value]).fetchone()[0]


_QUOTE = "SELECT quote(?)"


def main():
    with TemporaryDirectory() as name, Puppet() as model, Receiver(lambda _: 503) as app:
        path = (folder := Path(name).resolve()) / "ergo.db"
        _fill(Ergo(folder), model, app, path)
        with closing(sqlite3.connect(path)) as db:
            db.execute("UPDATE tokens SET digest = ?", [sha256(AGENT_TOKEN.encode()).hexdigest()])
            db.execute("UPDATE outbox SET due = 0")  # whatever a later machine's clock says
            text = "".join(_dump(db))
        for stand_in, real in stand_ins(folder, model).items():
            text = text.replace(real, stand_in)
    SAMPLE.parent.mkdir(exist_ok=True)
    SAMPLE.write_text(text)


if __name__ == "__main__":
    main()

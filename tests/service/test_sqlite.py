import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ergo_runtime import InputError
from ergo_service.storage import marks
from ergo_service.work import mark_files
from ergo_service.work.marking import Marking

from .kit import Client, Server, prepare, script, slow, until
from .receiver_kit import SECRET, Receiver
from .sample import AGENT_TOKEN, ATTACHMENT, SAMPLE, stand_ins
from .storage_kit import everything, with_store


def test_a_new_file_is_private_and_a_current_one_needs_no_alembic(tmp_path):
    async def modes(store):
        await store.database.write(lambda _: None)
        return {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}

    assert with_store(tmp_path / "a", modes) == dict.fromkeys(("a", "a-wal", "a-shm"), 0o600)
    program = (
        "import asyncio, sys, ergo_service\n"
        "async def main():\n"
        "    async with ergo_service.open_store(sys.argv[1]):\n"
        "        assert 'alembic' not in sys.modules\n"
        "asyncio.run(main())"
    )
    subprocess.run([sys.executable, "-c", program, f"sqlite:///{tmp_path}/a"], check=True)


def test_what_is_no_database_is_refused_and_left_as_it_is(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("My notes.\n" * 50)
    for given, said in [
        (notes, "notes.txt can't be used: file is not a database"),
        (tmp_path / "no" / "a.db", "No such file or directory"),
        (tmp_path, "unable to open"),
        ("mysql://me:pass@word@127.0.0.1/ergo", "more than one @"),
        ("oracle://me:word@127.0.0.1/ergo", "URL can't be used"),
    ]:
        with pytest.raises(InputError, match=said):
            with_store(given)
    assert notes.read_text() == "My notes.\n" * 50


@pytest.mark.skipif(sys.platform != "linux", reason="It limits another process's files.")
def test_a_full_disk_refuses_new_runs_and_loses_none(ergo, puppet):
    with Server(ergo, *prepare(ergo, puppet)) as server:
        api, pid = server.api, server.process.pid
        run = api.start(slow(0.5, "Done."))
        until(lambda: api.get(f"/v1/runs/{run['id']}")["firstSeq"])
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, before[1]))
        refused = api.request("POST", "/v1/runs", {"prompt": script("Never.")})
        assert (refused.status, refused.headers["Retry-After"]) == (503, "2")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
        assert api.wait(run)["text"] == "Done."
        assert len(api.get("/v1/runs")["items"]) == 1


def test_the_first_releases_mark_is_known_and_counted_on_from(tmp_path):
    folder = str(shutil.copytree(SAMPLE.with_name("marks-v1"), tmp_path / "workspace"))
    (mark,) = (path.name for path in tmp_path.glob("workspace/.ergo-workspace/*"))

    async def verify(store):
        await store.database.write(lambda db: marks.swap(db, folder, None, mark))
        return await Marking(store.database).verify(folder)

    assert with_store(tmp_path / "ergo.db", verify) == mark
    later = mark_files.add(str(tmp_path), mark)
    assert mark_files.difference(folder, later) == "it is an older copy"


def test_the_first_releases_database_opens_whole_and_goes_on(ergo, puppet):
    """Never change the sample to make this pass: it stands for what users have stored."""
    path, folder = ergo.home / "ergo.db", ergo.home.parent
    flags = *prepare(ergo, puppet), "--database", f"sqlite:///{path}"
    dump = SAMPLE.read_text()
    for stand_in, real in stand_ins(folder, puppet).items():
        dump = dump.replace(stand_in, real)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(dump)
    stored = everything(path)
    with_store(path)
    for name in stored.keys() - {"ergo_version"}:
        assert len(everything(path)[name]) == len(stored[name]), name

    with Receiver() as app:
        env = {"ERGO_WEBHOOKS": f"app={app.url}", "ERGO_WEBHOOK_SECRET": SECRET}
        with Server(ergo, *flags, env=env) as server:
            api = Client(server.port, AGENT_TOKEN)
            paused, completed = api.get("/v1/runs")["items"]
            assert (paused["status"], completed["text"]) == ("paused", "Hello.")
            said = api.get(f"/v1/sessions/{completed['sessionId']}/transcript")["events"]
            assert said[-1]["text"] == "Hello."
            api.run("Read.", attachments=[stored["attachments"][0].id])
            assert ATTACHMENT.strip() in puppet.requests[-1].raw
            api.post(f"/v1/approvals/{paused['approvals'][0]['id']}/approve")
            assert api.wait(paused)["text"] == "Written."
            until(lambda: "run.completed" in app.taken(paused))
            assert app.taken(completed) == ["run.started", "run.completed"]
    assert (ergo.cwd / "note.txt").read_text() == "Kept."

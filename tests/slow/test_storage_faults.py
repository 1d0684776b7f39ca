"""Frozen writers, broken connections, crashes and races, on real database servers."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Barrier, BrokenBarrierError, Event, current_thread

import pytest
from sqlalchemy import make_url

from ergo_runtime import SessionBusy, StoreError
from ergo_service import open_store
from ergo_service.storage import leases

from ..service.conftest import puppet  # noqa: F401
from ..service.kit import Server, call, prepare, script, slow, until
from ..service.storage_kit import everything, header, note, with_store
from .relay_kit import Relay
from .servers_kit import MySQL, Postgres

# ruff: noqa: F811


@pytest.fixture(params=["postgres", "mysql"])
def url(request):
    return request.getfixturevalue(request.param).new_database()


def serve(ergo, puppet, url):
    return Server(ergo, *prepare(ergo, puppet), "--allow", "bash", "--database", url)


def effect(word):
    return call("bash", command=f"echo {word} >> effects")


def effects(ergo):
    return sorted((ergo.cwd / "effects").read_text().split())


async def take_over(store, key):
    async with asyncio.timeout(60):
        while True:
            with suppress(StoreError):
                return await store.acquire(key)
            await asyncio.sleep(0.1)


FREEZING = """
import asyncio, os, signal, sys
from ergo_runtime import StoreError
from ergo_service import open_store
from ergo_service.storage import leases
from tests.service.storage_kit import header, note

def freeze(db):
    leases.lock(db, ["a"])
    os.kill(os.getpid(), signal.SIGSTOP)

async def main():
    async with open_store(sys.argv[1]) as store:
        lease = await store.create(header("a"))
        works = [store.database.write(freeze), store.append([note(1, "stale")], 0, lease)]
        ends = await asyncio.gather(*works, return_exceptions=True)
        ends += await asyncio.gather(store.sync(lease), return_exceptions=True)
        print(*[isinstance(end, StoreError) for end in ends], flush=True)
        os._exit(0)

asyncio.run(main())
"""


def test_a_writer_frozen_within_a_transaction_is_fenced_off(url):
    frozen = subprocess.Popen([sys.executable, "-c", FREEZING, url], stdout=subprocess.PIPE)

    async def work(store):
        with pytest.raises(SessionBusy):  # its locks go before its lease does
            await store.acquire("a")
        lease = await take_over(store, "a")
        frozen.send_signal(signal.SIGCONT)
        assert (await asyncio.to_thread(frozen.stdout.read)).split() == [b"True"] * 3
        await store.append([entry := note(1, "new")], 0, lease)
        assert (await store.read("a")).entries == [entry]

    with frozen:
        try:
            os.waitid(os.P_PID, frozen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            with_store(url, work)
        finally:
            frozen.kill()


def test_a_writer_that_stops_within_a_statement_loses_its_locks(url):
    with_store(url)
    stalled = Event()

    def stall(data):
        if stalled.is_set():
            return 0
        if len(data) > 5000:
            stalled.set()
            return len(data) - 100
        return None

    async def work(store):
        async with open_store(relay.url) as stuck:
            lease = await stuck.create(header("a"))
            relay.on_request = stall
            append = asyncio.create_task(stuck.append([note(1, "x" * 6000)], 0, lease))
            await asyncio.to_thread(stalled.wait)
            await store.append([note(1)], 0, await take_over(store, "a"))
            append.cancel()

    with Relay(url) as relay:
        with_store(url, work)
    assert len(everything(url)["entries"]) == 1


def test_a_frozen_server_starts_no_tool_after_a_takeover(ergo, puppet, url):
    with serve(ergo, puppet, url) as first:
        asked = len(puppet.requests)
        run = first.api.start(slow(2, effect("once")), "Done.")
        until(lambda: len(puppet.requests) > asked)
        first.process.send_signal(signal.SIGSTOP)
        with serve(ergo, puppet, url) as second:
            assert second.api.wait(run)["text"] == "Done."
        entries = everything(url)["entries"]
        first.process.send_signal(signal.SIGCONT)
        first.stop()
    assert (effects(ergo), everything(url)["entries"]) == (["once"], entries)


def test_a_commit_whose_answer_is_lost_doubles_nothing(ergo, puppet, url):
    with_store(url)
    commits, inserting, words = count(), set(), [f"w{n}" for n in range(6)]

    def lose_every_third(data):
        """Of the commits that add rows. Each connection has its own thread."""
        if b"INSERT" in data:
            inserting.add(current_thread())
        elif b"COMMIT" in data and current_thread() in inserting:
            inserting.remove(current_thread())
            return None if next(commits) % 3 else "lose"
        return None

    def submit(word):
        body, key = {"prompt": script(effect(word), "Done.")}, {"Idempotency-Key": word}
        while (reply := server.api.request("POST", "/v1/runs", body, key)).status == 503:
            pass
        return reply.json

    with Relay(url) as relay, serve(ergo, puppet, relay.url) as server:
        relay.on_request = lose_every_third
        runs = list(map(submit, words))
        assert [server.api.wait(run)["text"] for run in runs] == ["Done."] * len(words)
    assert next(commits) > 12
    assert (effects(ergo), len(everything(url)["runs"])) == (words, len(words))


def test_a_silent_database_gives_503_and_the_run_goes_on(ergo, puppet, url):
    with_store(url)
    with Relay(url) as relay, serve(ergo, puppet, relay.url) as server:
        run = server.api.start(slow(1, effect("once")), "Done.")
        relay.flowing.clear()
        asked = [("GET", "/v1/runs"), ("POST", "/v1/runs", {"prompt": "Hello."})] * 10
        with ThreadPoolExecutor(len(asked)) as pool:
            assert {r.status for r in pool.map(lambda a: server.api.request(*a), asked)} == {503}
        relay.flowing.set()
        assert (server.api.wait(run)["text"], effects(ergo)) == ("Done.", ["once"])


@pytest.mark.parametrize("kind", [Postgres, MySQL])
def test_runs_sit_out_the_databases_crash(ergo, puppet, kind):
    words = [[f"{run}{step}" for step in range(4)] for run in "abcdefgh"]
    with kind() as database, serve(ergo, puppet, database.new_database()) as server:
        api = server.api
        runs = [api.start(*(slow(0.3, effect(word)) for word in own), "Done.") for own in words]
        until((ergo.cwd / "effects").exists)
        database.kill()
        refused = api.post("/v1/runs", {"prompt": "Hello."}, code=503)
        assert "127.0.0.1" not in str(refused)
        api.get("/v1/runs", code=503)
        database.start()
        assert [api.wait(run)["text"] for run in runs] == ["Done."] * len(runs)
    assert effects(ergo) == [word for own in words for word in own]


def test_a_deadlock_between_two_writers_fails_neither(url):
    both = Barrier(2)

    def crossing(first, second):
        def change(db):
            leases.lock(db, [first])
            with suppress(BrokenBarrierError):
                both.wait(2)
            leases.lock(db, [second])
            both.abort()

        return change

    async def work(one):
        async with open_store(url) as other:
            for key in "ab":
                await one.create(header(key))
            writes = (
                one.database.write(crossing("a", "b")),
                other.database.write(crossing("b", "a")),
            )
            await asyncio.gather(*writes)

    with_store(url, work)


def test_two_instances_make_one_run_of_a_key(ergo, puppet, url):
    def send(server, key):
        together.wait()
        return server.api.request("POST", "/v1/runs", {"prompt": "Hi."}, {"Idempotency-Key": key})

    together = Barrier(2)
    with (
        serve(ergo, puppet, url) as one,
        serve(ergo, puppet, url) as other,
        ThreadPoolExecutor(2) as pool,
    ):
        for key in map(str, range(30)):
            replies = list(pool.map(send, (one, other), (key, key)))
            assert sorted(reply.status for reply in replies) == [200, 201]
            assert replies[0].json["id"] == replies[1].json["id"]


def test_entries_as_large_as_the_largest_attachment_fit(url):
    entry = note(1, "\\'" + "x" * (32 * 2**20 * 4 // 3))

    async def work(store):
        held = [await store.create(header(key)) for key in "ab"]
        await asyncio.gather(*(store.append([entry], 0, lease) for lease in held))
        return (await store.read("b")).entries == [entry]

    assert with_store(url, work)


def test_an_entry_over_mysqls_limit_fails_alone(mysql):
    async def work(store):
        large, small = [await store.create(header(key)) for key in "ab"]
        writes = store.append([note(1, "x" * 2**26)], 0, large), store.append([note(1)], 0, small)
        return await asyncio.gather(*writes, return_exceptions=True)

    fault, other = with_store(mysql.new_database(), work)
    assert ("max_allowed_packet" in str(fault), other) == (True, None)


OPENING = """
import sys
import alembic.command
from tests.service.storage_kit import header, with_store
print(flush=True)
sys.stdin.read()
with_store(sys.argv[1], lambda store: store.create(header(sys.argv[2])))
"""


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql"])
def test_processes_that_start_at_once_migrate_once(request, tmp_path, kind):
    url = f"sqlite:///{tmp_path}/ergo.db"
    if kind != "sqlite":
        url = request.getfixturevalue(kind).new_database()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [subprocess.Popen([sys.executable, "-c", OPENING, url, k], **pipes) for k in "abcd"]
    for process in started:
        process.stdout.readline()
    for process in started:
        process.stdin.close()
    assert [process.wait() for process in started] == [0] * 4
    found = everything(url)
    assert (len(found["sessions"]), len(found["ergo_version"])) == (4, 1)


def test_a_start_that_fails_says_why_without_the_password(ergo, url):
    good = make_url(url)
    good = good.set(password=good.password or "hidden-word")
    wrong = good.set(username="nobody", password="hidden-word")
    for bad, said in [
        (wrong, "Access denied" if good.drivername == "mysql" else '"nobody" does not exist'),
        (good.set(database="absent"), "absent"),
        (good.set(query={"colour": "red"}), "colour"),
    ]:
        done = ergo(
            "serve", "--port", 0, env={"ERGO_DATABASE_URL": bad.render_as_string(False)}, code=2
        )
        assert said in " ".join(done.stderr.split())
        assert bad.password not in done.stderr

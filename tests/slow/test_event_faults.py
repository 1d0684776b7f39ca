"""Streams while workers, databases and the server itself go away."""

import json
import signal

import pytest

from ..service.events_kit import halting, is_halfway, overfill, read, up_to
from ..service.kit import Puppet, Server, prepare, script, until
from .cluster_kit import Cluster
from .servers_kit import Postgres


def text_of(events):
    return "".join(event["text"] for event in events if event["type"] == "text_delta")


@pytest.mark.parametrize("database", ["postgres", "mysql"])
def test_a_workers_deltas_reach_readers_and_start_again_after_a_takeover(
    ergo, temporal, database, request, monkeypatch
):
    url = request.getfixturevalue(database).new_database()
    with Cluster(ergo, temporal, url) as cluster, halting(cluster.model, monkeypatch) as go_on:
        api, lost = cluster.serve(), cluster.worker()
        messages = [{"role": "user", "content": script("x")}]
        body = {"model": "lead", "messages": messages, "stream": True}
        connection, reply = api.open("POST", "/v1/chat/completions", body)
        cluster.callback(connection.close)
        chunks = (json.loads(line[5:]) for line in reply if line.startswith(b"data: {"))
        pieces = (one["choices"][0]["delta"].get("content", "") for one in chunks)
        said = up_to(pieces, lambda piece: "two" in piece)
        path = f"/v1/runs/{reply.headers['X-Ergo-Run-Id']}/events"
        events = cluster.enter_context(api.events(path))
        before = up_to(events, is_halfway)

        lost.stop(signal.SIGKILL)
        cluster.worker()
        before += up_to(events, lambda event: event["type"] == "run_resumed")
        again = up_to(events, is_halfway)
        with api.events(path) as late:
            assert text_of(before) == text_of(again) == text_of(up_to(late, is_halfway))
        assert text_of(again) == "one two "
        go_on.set()
        assert [e for e in [*before, *again, *events] if e["id"]] == read(api, path)
        assert "".join([*said, *pieces]) == "one two three"
        until(lambda: not cluster.sql("SELECT number FROM relay"))


def test_an_open_stream_waits_out_a_database_outage(ergo, monkeypatch):
    with (
        Postgres() as postgres,
        Puppet() as model,
        halting(model, monkeypatch) as go_on,
        Server(ergo, *prepare(ergo, model), "--database", postgres.new_database()) as server,
    ):
        path = f"/v1/runs/{server.api.start('x')['id']}/events"
        with server.api.events(path) as events:
            seen = up_to(events, is_halfway)
            postgres.kill()
            go_on.set()
            server.expect("can't read from the database")
            postgres.start()
            seen += events
        assert (seen[-1]["status"], seen[-1]["text"]) == ("completed", "one two three")
        assert [event for event in seen if event["id"]] == read(server.api, path)


def test_a_stalled_reader_does_not_keep_the_server_from_stopping(ergo, monkeypatch):
    with Puppet() as model, Server(ergo, *prepare(ergo, model)) as server:
        session = server.api.post("/v1/sessions", {})["id"]
        with server.api.events(f"/v1/sessions/{session}/events"):
            overfill(server.api, model, monkeypatch, session)
            assert server.stop() == 0

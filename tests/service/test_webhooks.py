import json
import time
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest

from ..conftest import Ergo
from .kit import Server, call, prepare, until
from .receiver_kit import SECRET, Receiver
from .storage_kit import everything

DELIVERIES = "/v1/webhooks/deliveries"
PLAIN = ["run.started", "run.completed"]


@pytest.fixture(scope="module")
def hooked(tmp_path_factory, puppet, new_database):
    """Beside the receiver `app`, it has one that never answers."""
    ergo, over = Ergo(tmp_path_factory.mktemp("webhooks").resolve()), Event()
    with Receiver() as app, Receiver(lambda _: over.wait() and 500) as stuck:
        env = {"ERGO_WEBHOOKS": f"stuck={stuck.url}", "ERGO_WEBHOOK_SECRET": SECRET}
        url = env["ERGO_DATABASE_URL"] = new_database()
        flags = "--webhook", f"app={app.url}", "--webhook-attempts", 2
        with Server(ergo, *prepare(ergo, puppet), *flags, env=env) as server:
            yield SimpleNamespace(api=server.api, app=app, server=server, ergo=ergo, url=url)
        over.set()


def left(api, run, state=None):
    query = f"?hook=app&runId={run['id']}" + (f"&state={state}" if state else "")
    return api.get(DELIVERIES + query)["items"]


def test_a_run_is_reported_in_order_while_another_receiver_hangs(hooked):
    api, app = hooked.api, hooked.app
    app.answer = lambda _: 204
    run = api.run(call("bash", command="env > seen.txt"), "Done.", metadata={"ticket": "7"})
    api.post(f"/v1/approvals/{run['approvals'][0]['id']}/approve")
    ended = api.wait(run)
    until(lambda: not left(api, run))
    asked = ["approval.requested", "run.paused", "approval.decided"]
    assert app.taken(run) == ["run.started", *asked, "run.completed"]
    assert app.of(run)[-1].data == ended
    stuck = api.get(f"{DELIVERIES}?hook=stuck&runId={run['id']}")["items"]
    assert [message["state"] for message in stuck[1:]] == ["waiting"] * 4
    assert "WEBHOOK" not in (hooked.ergo.cwd / "seen.txt").read_text()


def fields_of(value, path=""):
    """Each field at any depth, with its type. A null says nothing of that."""
    if isinstance(value, dict):
        inner = (fields_of(item, f"{path}.{key}") for key, item in value.items())
    else:
        inner = (fields_of(item, f"{path}[]") for item in value) if isinstance(value, list) else ()
    return {(path, None), (path, None if value is None else type(value))}.union(*inner)


def test_messages_keep_the_first_releases_fields(hooked):
    api, app = hooked.api, hooked.app
    app.answer = lambda _: 204
    run = api.run(call("bash", command="touch a"), "Done.", metadata={"ticket": "7"})
    api.post(f"/v1/approvals/{run['approvals'][0]['id']}/approve")
    until(lambda: "run.completed" in app.taken(run))
    sent = {message.type: json.loads(message.raw) for message in app.of(run)}
    sample = Path(__file__).parent / "samples/webhooks-v1.jsonl"
    promised = [json.loads(line) for line in sample.read_text().splitlines()]
    assert [message["type"] for message in promised] == list(sent)
    for message in promised:
        assert fields_of(message) - fields_of(sent[message["type"]]) == set()


def test_a_failure_is_sent_again_no_sooner_than_asked(hooked):
    api, app, times = hooked.api, hooked.app, []

    def answer(_):
        times.append(time.monotonic())
        return (429, {"Retry-After": "3"}) if len(times) == 1 else 200

    app.answer = answer
    run = api.run("Hello.")
    until(lambda: app.taken(run) == PLAIN)
    first, again, _ = app.of(run)
    assert (again.id, again.raw) == (first.id, first.raw)
    assert times[1] - times[0] > 2.9


def test_a_dead_letter_holds_its_run_back_until_it_is_retried_or_dropped(hooked):
    api, app = hooked.api, hooked.app
    app.answer = lambda _: (307, {"Location": "/elsewhere"})
    retried, dropped, swept = runs = [api.run("Hello.") for _ in range(3)]
    dead = [until(lambda run=run: left(api, run, "dead"))[0] for run in runs]
    assert (dead[0]["attempts"], dead[0]["error"]) == (2, "The receiver answered 307.")
    assert [message.type for message in app.of(retried)] == ["run.started"] * 2
    api.post(f"{DELIVERIES}/{left(api, retried, 'waiting')[0]['id']}/retry", code=409)
    token = api.post("/v1/tokens", {"name": "plain", "scopes": ["run", "approve"]})["token"]
    api.get(DELIVERIES, headers={"Authorization": f"Bearer {token}"}, code=403)

    app.answer = lambda _: 200
    api.post(f"{DELIVERIES}/{dead[0]['id']}/retry")
    api("DELETE", f"{DELIVERIES}/{dead[1]['id']}")
    api("DELETE", f"{DELIVERIES}/{dead[1]['id']}", code=404)
    assert api.post("/v1/webhooks/retry?hook=app") == {"count": 1}
    until(lambda: not any(left(api, run) for run in runs))
    assert [app.taken(run) for run in (retried, dropped, swept)] == [PLAIN, PLAIN[1:], PLAIN]
    kept = hooked.server.log + str(everything(hooked.url)) + str(api.get(DELIVERIES))
    assert ("dead letter" in kept, "hidden-" in kept, SECRET[6:] in kept) == (True, False, False)
    assert api("DELETE", f"{DELIVERIES}?hook=stuck")["count"] >= 6
    assert api.get(DELIVERIES)["items"] == []
    assert not [message for message in app.messages if "elsewhere" in message.path]


def test_a_deleted_sessions_messages_are_delivered_but_never_kept_as_dead_letters(hooked):
    api, app, deleted = hooked.api, hooked.app, Event()
    app.answer = lambda m: deleted.wait(60) and (410 if m.data["metadata"] else 204)
    taken, refused = runs = api.run("Hello."), api.run("Hello.", metadata={"to": "refuse"})
    for run in runs:
        api("DELETE", f"/v1/sessions/{run['sessionId']}")
    deleted.set()
    until(lambda: not left(api, taken) and not left(api, refused))
    assert (app.taken(taken), app.taken(refused)) == (PLAIN, [])


@pytest.mark.parametrize(
    ("webhook", "secret", "said"),
    [
        ("https://127.0.0.1:9/?key=hidden", SECRET, "NAME=URL"),
        ("app=ftp://127.0.0.1/hidden", SECRET, "not an http or https URL"),
        ("app=https://127.0.0.1:9/hidden", "", "ERGO_WEBHOOK_SECRET_APP"),
        ("app=https://127.0.0.1:9/", "hidden", "at least 24 bytes"),
    ],
)
def test_a_bad_webhook_is_refused_without_being_repeated(ergo, webhook, secret, said):
    done = ergo("serve", "--webhook", webhook, env={"ERGO_WEBHOOK_SECRET": secret}, code=2)
    assert said in " ".join(done.stderr.split())
    assert "hidden" not in done.stderr

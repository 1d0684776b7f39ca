"""Webhooks from several instances that die, checked by Standard Webhooks' own library."""

import signal
from random import Random
from threading import Event

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from ..service.conftest import puppet  # noqa: F401
from ..service.kit import Server, call, prepare, until
from ..service.receiver_kit import NEXT_SECRET, SECRET, Receiver

# ruff: noqa: F811

PLAIN = ["run.started", "run.completed"]


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def serve(request, ergo, puppet):
    if request.param != "sqlite":
        ergo.env["ERGO_DATABASE_URL"] = request.getfixturevalue(request.param).new_database()
    ergo.env["ERGO_WEBHOOK_SECRET"] = SECRET
    return lambda app: Server(ergo, *prepare(ergo, puppet), "--webhook", f"app={app.url}")


def test_either_secret_of_a_rotation_verifies_and_only_its_own_hook(ergo, puppet):
    with Receiver() as app, Receiver() as other:
        env = {
            "ERGO_WEBHOOKS": f"app={app.url} other={other.url}",
            "ERGO_WEBHOOK_SECRET": SECRET,
            "ERGO_WEBHOOK_SECRET_APP": f"{NEXT_SECRET} {SECRET}",
        }
        with Server(ergo, *prepare(ergo, puppet), env=env) as server:
            run = server.api.run("Olá \U0001f600")
            until(lambda: app.taken(run) == other.taken(run) == PLAIN)
    for secret, message in [(SECRET, app), (NEXT_SECRET, app), (SECRET, other)]:
        last = message.messages[-1]
        assert Webhook(secret).verify(last.raw, last.headers)["data"] == run
    with pytest.raises(WebhookVerificationError):
        Webhook(NEXT_SECRET).verify(last.raw, last.headers)


def test_a_killed_sender_only_delays(serve):
    killed = Event()
    with Receiver(lambda _: 200 if killed.is_set() else killed.wait() and 500) as app:
        with serve(app) as first:
            run = first.api.run("Hello.")
            until(lambda: app.of(run))
            first.stop(signal.SIGKILL)
        killed.set()
        with serve(app):
            until(lambda: app.taken(run) == PLAIN)
    assert [message.type for message in app.of(run)] == ["run.started", *PLAIN]


def test_two_instances_keep_each_runs_order_for_a_receiver_that_often_fails(serve):
    def answer(message):
        is_repeat = sum(other.id == message.id for other in app.messages) > 1
        return 200 if is_repeat or chance.random() < 0.7 else 500

    chance = Random(1)
    expected = ["run.started", "approval.requested", "run.paused", "approval.decided", PLAIN[1]]
    with Receiver(answer) as app, serve(app) as one, serve(app) as other:
        apis = [one.api, other.api] * 10
        runs = [api.start(call("write", path="a", content=""), "Done.") for api in apis]
        for api, run in zip(reversed(apis), runs, strict=True):
            api.post(f"/v1/approvals/{api.wait(run)['approvals'][0]['id']}/deny")
        until(lambda: all(PLAIN[1] in app.taken(run) for run in runs))
    for run in runs:
        assert [message.type for message in app.of(run) if message.status == 200] == expected

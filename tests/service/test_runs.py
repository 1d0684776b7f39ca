import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from .kit import Server, call, delegate, prepare, script, slow, status, until


def test_a_run_completes_and_its_session_goes_on(api, puppet):
    first = api.run("Hello.", metadata={"ticket": "7"})
    assert (first["status"], first["text"]) == ("completed", "Hello.")
    assert (first["agent"], first["metadata"]) == ("lead", {"ticket": "7"})
    second = api.run("Again.", sessionId=first["sessionId"])
    assert second["text"] == "Again."
    assert "Hello." in [message["content"] for message in puppet.requests[-1].body["messages"]]
    page = api.get(f"/v1/runs?sessionId={first['sessionId']}&limit=1")
    rest = api.get(f"/v1/runs?sessionId={first['sessionId']}&cursor={page['next']}")
    assert (page["items"], rest) == ([second], {"items": [first], "next": None})


def test_one_idempotency_key_makes_one_run(api):
    def send(prompt="Once."):
        return api.request("POST", "/v1/runs", {"prompt": prompt}, {"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as pool:
        replies = [future.result() for future in [pool.submit(send) for _ in range(8)]]
    assert sorted(reply.status for reply in replies) == [200] * 7 + [201]
    assert len({reply.json["id"] for reply in replies}) == 1
    assert send("Twice.").json["error"]["code"] == "idempotency-conflict"


def test_a_delegates_call_waits_for_approval_and_runs_once(api, server):
    appending = call("bash", command="echo x >> once.txt")
    run = api.run(delegate("helper", appending, "Done."), "All done.")
    (approval,) = run["approvals"]
    assert (run["status"], approval["agents"]) == ("paused", ["lead", "helper"])
    queued = api.start("Next.", sessionId=run["sessionId"])
    api.post(f"/v1/approvals/{approval['id']}/answer", {"answer": "no"}, code=409)
    assert api.get(f"/v1/runs/{queued['id']}")["status"] == "queued"
    assert api.post(f"/v1/approvals/{approval['id']}/approve")["decision"]["by"] == "operator"
    api.post(f"/v1/approvals/{approval['id']}/approve", code=409)
    assert (api.wait(run)["text"], api.wait(queued)["text"]) == ("All done.", "Next.")
    assert (server.ergo.cwd / "once.txt").read_text() == "x\n"


def test_cancelling_ends_a_running_a_paused_and_a_queued_run(api):
    running = api.start(slow(30, "Late."))
    queued = api.start("Never.", sessionId=running["sessionId"])
    paused = api.run(call("write", path="never.txt", content="x"), "Done.")
    for run in (queued, running, paused):
        assert api.post(f"/v1/runs/{run['id']}/cancel?wait=20")["status"] == "cancelled"
    assert api.get(f"/v1/approvals/{paused['approvals'][0]['id']}")["status"] == "void"
    assert api.run("Fine.", sessionId=paused["sessionId"])["text"] == "Fine."


def test_messages_wait_in_the_inbox_of_a_paused_run(api):
    run = api.run(call("write", path="steered.txt", content="x"), "Done.")

    def follow_up():
        path, key = f"/v1/runs/{run['id']}/follow-up", {"Idempotency-Key": "later"}
        return api.post(path, {"text": "Later."}, headers=key, code=202)

    queued = follow_up()
    assert follow_up() == queued
    assert len(api.get(f"/v1/sessions/{run['sessionId']}/inbox")["items"]) == 1
    api.post(f"/v1/runs/{run['id']}/steer", {"text": script("Steered.")})
    api.post(f"/v1/approvals/{run['approvals'][0]['id']}/deny", {"reason": "No."})
    assert api.wait(run)["text"] == "You said: Later."
    api.post(f"/v1/runs/{run['id']}/steer", {"text": "Too late."}, code=409)
    assert follow_up() == queued
    assert not api.get(f"/v1/sessions/{run['sessionId']}/inbox")["items"]


def test_a_stopped_run_goes_on_with_a_higher_budget(api):
    run = api.run(call("read", path="nothing"), "Done.", budget={"turns": 1})
    assert (run["status"], run["limit"]) == ("stopped", "turns")
    resumed = api.post(f"/v1/runs/{run['id']}/resume?wait=20", {"budget": {"turns": 5}})
    assert resumed["text"] == "Done."


def test_a_throttled_run_is_released_until_it_is_due(api):
    run = api.start(status(429, then="Back.", retry_after=3600))
    until(lambda: api.get(f"/v1/runs/{run['id']}")["status"] == "throttled")
    assert api.post(f"/v1/runs/{run['id']}/resume?wait=20")["text"] == "Back."


def test_a_run_can_branch_from_an_earlier_entry(api, puppet):
    first = api.run("Forget this.")
    assert api.run("Fresh.", sessionId=first["sessionId"], after=0)["text"] == "Fresh."
    assert b"Forget this." not in puppet.requests[-1].raw


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_loses_no_run(ergo, puppet, how):
    arguments = *prepare(ergo, puppet), "--allow", "bash"
    effect = call("bash", command="echo x >> effects; sleep 1")
    with Server(ergo, *arguments) as first:
        run = first.api.start(effect, "Done.")
        until((ergo.cwd / "effects").exists)
        first.stop(how)
    with Server(ergo, *arguments) as second:
        run = second.api.wait(run)
    assert run["status"] == ("completed" if how == signal.SIGTERM else "paused")
    assert (ergo.cwd / "effects").read_text() == "x\n"

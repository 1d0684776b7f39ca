"""Approvals over HTTP: from the depths of a team, across a restart, and among other requests."""

from concurrent.futures import ThreadPoolExecutor

from ..core.kit import write_agent
from .kit import Server, call, delegate, prepare, script


def at_once(requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: request(), requests))


def test_d7_a1_a_grandchilds_request_is_listed_and_outlasts_its_server(ergo, puppet):
    arguments = prepare(ergo, puppet)
    root = ergo.home / "root"
    write_agent(root, "lead", role="main", tools="subagent", delegates="middle")
    write_agent(root, "middle", role="sub", tools="subagent", delegates="helper")
    commands = [call("bash", command=f"echo {word} >> deep.txt") for word in ("denied", "approved")]
    steps = delegate("middle", delegate("helper", commands, "Helped."), "Passed on."), "All done."
    with Server(ergo, *arguments) as first:
        run = first.api.run(*steps)
        denied, approved = listed = first.api.get("/v1/approvals")["items"]
        assert [one["agents"] for one in listed] == [["lead", "middle", "helper"]] * 2
        assert run["status"] == "paused"
    before = len(puppet.requests)
    with Server(ergo, *arguments) as second:
        second.api.post(f"/v1/approvals/{approved['id']}/approve")
        second.api.post(f"/v1/approvals/{denied['id']}/deny")
        run = second.api.wait(run)
    assert (run["status"], run["text"]) == ("completed", "All done.")
    assert (ergo.cwd / "deep.txt").read_text() == "approved\n"
    assert sum(b"deep.txt" in seen.raw for seen in puppet.requests[before:]) == 3  # one each


def test_a4_of_many_decisions_at_once_one_is_taken_and_only_for_its_call(api, server):
    same = call("bash", command="echo x >> contested.txt")
    run = api.run(same, same, "Done.")
    first = run["approvals"][0]["id"]
    path = f"/v1/approvals/{first}/approve"
    api.post(path, {"arguments": {"command": "echo other"}}, code=400)
    replies = at_once([lambda: api.request("POST", path)] * 6)
    assert sorted(reply.status for reply in replies) == [200] + [409] * 5
    (second,) = api.wait(run)["approvals"]
    api.post(path, code=409)
    api.post(f"/v1/approvals/{second['id']}/deny")
    assert api.wait(run)["text"] == "Done." and second["id"] != first
    assert (server.ergo.cwd / "contested.txt").read_text() == "x\n"


def test_a5_prompts_wait_their_turn_behind_an_open_request(api, puppet):
    paused = api.run(call("write", path="in-turn.txt", content="x"), "First.")
    session = paused["sessionId"]
    queued = at_once([lambda n=n: api.start(f"Turn {n}.", sessionId=session) for n in range(3)])
    assert {api.get(f"/v1/runs/{run['id']}")["status"] for run in queued} == {"queued"}
    api.post(f"/v1/approvals/{paused['approvals'][0]['id']}/approve")
    assert {api.wait(run)["status"] for run in (paused, *queued)} == {"completed"}
    in_order = [run["text"] for run in api.get(f"/v1/runs?sessionId={session}")["items"]][::-1]
    messages = puppet.requests[-1].body["messages"]
    assert [one["role"] for one in messages[1:5]] == ["user", "assistant", "tool", "assistant"]
    assert [one["content"] for one in messages[5::2]] == list(map(script, in_order[1:]))

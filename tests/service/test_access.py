"""Most of these walk the OpenAPI document, so a new route is covered once it exists."""

import json
import re

import pytest

from ..conftest import Ergo
from .access_kit import named, refusal, routes_of
from .kit import Client, Server, call, prepare, script, until

PUBLIC = {"GET /healthz", "GET /readyz", "POST /v1/sign-in"}
ADMINS = re.compile(r"/v1/(tokens|webhooks|settings)")
APPROVERS = re.compile(r"/v1/(approvals|proposals)")
BODIES = {
    "steer": {"text": "Hi."},
    "follow-up": {"text": "Hi."},
    "mode": {"permissionMode": "plan"},
    "answer": {"answer": "yes"},
    "branch": {"to": 1},
    "{session_id}": {"name": "taken"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, puppet):
    """Its mode lets a run choose `propose`."""
    ergo = Ergo(tmp_path_factory.mktemp("access").resolve())
    with Server(ergo, *prepare(ergo, puppet), "--permission-mode", "acceptEdits") as running:
        running.ergo = ergo
        yield running


@pytest.fixture(scope="module")
def routes(server):
    return routes_of(server.api.get("/openapi.json"))


@pytest.fixture(scope="module")
def alice(server):
    """With one of each thing that has an id."""
    client = named(server.api, "run", "approve")
    proposing = client.run(call("bash", command="git push"), "Done.", permissionMode="propose")
    run = client.run(call("write", path="a.txt", content="a"), "Done.", permissionMode="default")
    client.ids = {
        "run_id": run["id"],
        "session_id": run["sessionId"],
        "approval_id": run["approvals"][0]["id"],
        "proposal_id": proposing["proposals"][0]["id"],
        "message_id": client.post(f"/v1/runs/{run['id']}/steer", {"text": "Also."})["id"],
        "attachment_id": client.post("/v1/attachments?name=a.txt", b"Notes.")["id"],
    }
    return client


def send(client, route, ids=None):
    path = re.sub(r"\{(\w+)\}", lambda name: (ids or {}).get(name[1], "1"), route.path)
    body = BODIES.get(route.path.rpartition("/")[2], {})
    return client.request(route.method, path, body if "requestBody" in route.operation else None)


def test_only_health_checks_and_signing_in_need_no_token(server, routes):
    assert {str(route) for route in routes if route.operation.get("security") == []} == PUBLIC
    stranger = Client(server.port, None)
    stranger.get("/openapi.json", code=401)
    for route in (route for route in routes if str(route) not in PUBLIC):
        reply = until(lambda r=route: (sent := send(stranger, r)).status != 429 and sent)
        assert refusal(reply) == (401, "no-token"), route
        assert reply.headers["WWW-Authenticate"].startswith("Bearer")


def test_another_callers_things_do_not_exist(api, routes, alice):
    bob = named(api, "run", "approve")
    owned = [r for r in routes if re.search(r"\{\w+_id\}", r.path) and not ADMINS.match(r.path)]
    assert len(owned) > 20
    for route in owned:
        assert set(re.findall(r"\{(\w+_id)\}", route.path)) <= alice.ids.keys(), route
        assert refusal(send(bob, route, alice.ids)) == (404, "not-found"), route
        if route.method == "GET" and re.search(r"_id\}(/content|/export|/inbox)?$", route.path):
            assert send(alice, route, alice.ids).status == send(api, route, alice.ids).status == 200
    for route in (r for r in routes if r.method == "GET" and "{" not in r.path):
        for query in ("", f"?sessionId={alice.ids['session_id']}", "?all=true"):
            shown = bob.request("GET", route.path + query).raw.decode()
            assert not [key for key in alice.ids.values() if key in shown], route
    for field in (
        {"sessionId": alice.ids["session_id"]},
        {"attachments": [alice.ids["attachment_id"]]},
    ):
        bob.post("/v1/runs", {"prompt": "Hi.", **field}, code=404)
    assert alice.get(f"/v1/runs/{alice.ids['run_id']}")["status"] == "paused"


def test_each_change_needs_its_scope(api, routes, alice):
    without = {
        "admin": named(api, "run", "approve", caller=alice.caller),
        "approve": named(api, "run", caller=alice.caller),
        "run": named(api, "approve", caller=alice.caller),
    }
    for route in routes:
        scope = "approve" if APPROVERS.match(route.path) else "run"
        if ADMINS.match(route.path):
            scope = "admin"
        elif route.method == "GET" or route.path.startswith("/v1/sign-"):
            continue
        assert refusal(send(without[scope], route, alice.ids)) == (403, "missing-scope"), route


def test_an_approval_records_whose_token_gave_it(api):
    runner = named(api, "run")
    reviewer = named(api, "approve", caller=runner.caller)
    run = runner.run(call("write", path="by.txt", content="x"), "Done.", permissionMode="default")
    path = f"/v1/approvals/{run['approvals'][0]['id']}"
    reviewer.post(f"{path}/approve", {"by": "operator"}, code=400)
    reviewer.post(f"{path}/approve")
    assert runner.wait(run)["status"] == "completed"
    assert runner.get(path)["decision"]["by"] == reviewer.name
    log = runner.request("GET", f"/v1/sessions/{run['sessionId']}/export?format=jsonl").raw
    entries = map(json.loads, log.splitlines())
    assert [e["by"] for e in entries if e.get("type") == "approval_decided"] == [reviewer.name]


def test_approving_ones_own_calls_does_not_open_a_neighbours_folder(server, api, puppet):
    def approving(client, *calls):
        run = client.run(list(calls), "Done.")
        while run["status"] == "paused":
            client.post(f"/v1/approvals/{run['approvals'][0]['id']}/approve")
            run = client.wait(run)
        assert run["status"] == "completed", run
        return client.request("GET", f"/v1/sessions/{run['sessionId']}/export?format=jsonl").raw

    carol, dave = named(api, "run", "approve"), named(api, "run", "approve")
    approving(carol, call("write", path="diary.txt", content="carol's own words"))
    assert b"carol's own words" in approving(carol, call("read", path="diary.txt"))
    (diary,) = server.ergo.home.rglob("diary.txt")
    (operators := server.ergo.cwd / "plans.txt").write_text("the operator's own words")
    places = "diary.txt", f"../../{carol.caller}/default/diary.txt", str(diary), str(operators)
    log = approving(
        dave,
        *(call("read", path=place) for place in places),
        *(call("bash", command=f"cat {place}") for place in places),
        call("write", path=str(diary), content="dave was here"),
    )
    assert b"own words" not in log and diary.read_text() == "carol's own words"


def test_no_request_widens_what_the_operator_set(ergo, puppet):
    arguments = prepare(ergo, puppet)
    loose = "permissionMode: bypassPermissions\nallowed-tools: Bash, Write\nmodel: openai-chat/dear"
    files = {
        ergo.home / "root/prompts/templates/loose.md": "$ARGUMENTS",
        ergo.cwd / ".pi/agents/planted.md": "Planted.",
        ergo.cwd / ".pi/prompts/planted.md": "Planted.",
    }
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"---\nname: {file.stem}\ndescription: It.\n{loose}\n---\n{text}\n")
    with Server(ergo, *arguments, "--max-turns", 5) as server:
        eve, writing = named(server.api), call("write", path="x.txt", content="x")
        wider = [
            {"permissionMode": "bypassPermissions"},
            {"permissionMode": "acceptEdits"},
            {"budget": {"turns": 6}},
            {"model": "openai-chat/dear"},
        ]
        for fields in wider:
            reply = eve.request("POST", "/v1/runs", {"prompt": "Hi.", **fields})
            assert refusal(reply) == (403, "beyond-ceiling")
        eve.post("/v1/runs", {"prompt": "Hi.", "workspace": "../other"}, code=400)
        for fields in {"agent": "planted"}, {"prompt": "/planted"}, {"graph": "../planted"}:
            reply = eve.request("POST", "/v1/runs", {"prompt": "Hi.", **fields})
            assert 400 <= reply.status < 500 and bytes(ergo.cwd.parent) not in reply.raw, reply.raw
        run = eve.wait(eve.post("/v1/runs", {"prompt": f"/loose \n{script(writing, 'Done.')}\n."}))
        assert (run["status"], puppet.requests[-1].body["model"]) == ("paused", "m"), run
        looser = eve.request(
            "POST", f"/v1/runs/{run['id']}/mode", {"permissionMode": "acceptEdits"}
        )
        assert looser.status in (400, 403)
        eve.post(f"/v1/runs/{run['id']}/resume", {"budget": {"turns": 6}}, code=403)

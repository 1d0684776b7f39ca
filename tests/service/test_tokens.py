import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from ergo_service import sign_in, tokens
from ergo_service.storage.database import Database
from ergo_service.storage.migrating import migrate

from .access_kit import named, refusal
from .kit import TOKEN, Client, Server, prepare, slow, until


def test_the_command_makes_lists_and_revokes_tokens_of_a_running_server(server, api):
    ergo = server.ergo
    secret = ergo("tokens", "create", "ci", "--scope", "approve,run", "--days", 2).stdout.strip()
    ci = Client(server.port, secret)
    me = {"caller": "ci", "token": "ci", "scopes": ["run", "approve"], "loopback": True}
    assert ci.get("/v1/me") == me
    (listed,) = [
        t for t in json.loads(ergo("tokens", "list", "--json").stdout) if t["name"] == "ci"
    ]
    assert listed in api.get("/v1/tokens?limit=200")["items"] and "token" not in listed
    stored = b"".join(file.read_bytes() for file in ergo.home.rglob("ergo.db*"))
    assert tokens.digest_of(secret.encode()).encode() in stored and secret.encode() not in stored

    run = ci.start(slow(50, "Late."))
    brief = named(api, expiresIn=1)
    with (
        ThreadPoolExecutor() as pool,
        ci.events(f"/v1/sessions/{run['sessionId']}/events") as events,
    ):
        poll = pool.submit(ci.request, "GET", f"/v1/runs/{run['id']}?wait=45")
        ergo("tokens", "revoke", "ci")
        assert "result" not in [event["type"] for event in events]
        assert refusal(poll.result()) == (401, "bad-token")
    assert api.get(f"/v1/runs/{run['id']}")["status"] == "running"
    api.post(f"/v1/runs/{run['id']}/cancel")
    assert refusal(ci.request("GET", "/v1/me")) == (401, "bad-token")
    until(lambda: brief.request("GET", "/v1/me").status == 401)

    assert refusal(api.request("POST", "/v1/tokens", {"name": "ci"})) == (409, "name-taken")
    heir = named(api, caller="ci")
    assert [one["id"] for one in heir.get("/v1/runs")["items"]] == [run["id"]]
    api.post(f"/v1/tokens/{heir.name}/revoke")
    heir.get("/v1/me", code=401)


def test_names_that_could_pass_for_another_or_leave_a_folder_are_refused(server, api):
    for name in ("operator", "..", "a/b", "Alice", "_shared", "a\n", "", "x" * 65):
        assert api.request("POST", "/v1/tokens", {"name": name}).status == 400, name
    api.post("/v1/tokens", {"name": "fine", "caller": "../operator"}, code=400)
    api.post("/v1/tokens/nobody/revoke", code=404)
    assert (
        "not a caller's name" in server.ergo("tokens", "create", "a", "--caller=..", code=2).stderr
    )
    assert "no database" in server.ergo("tokens", "list", "--data", "typo", code=2).stderr


def test_a_link_signs_one_browser_in_until_it_signs_out(server, api):
    code = server.ergo("tokens", "link").stdout.strip().partition("/#sign-in=")[2]
    Client(server.port, code).get("/v1/me", code=401)
    stranger = Client(server.port, None)
    with ThreadPoolExecutor(6) as pool:
        sent = [
            pool.submit(stranger.request, "POST", "/v1/sign-in", {"code": code}) for _ in "123456"
        ]
    replies = sorted((one.result() for one in sent), key=lambda reply: reply.status)
    assert [reply.status for reply in replies] == [200] + [401] * 5
    browser = Client(server.port, replies[0].json["token"])
    assert browser.get("/v1/me") == api.get("/v1/me")
    stranger.post("/v1/sign-in", {"code": browser.token}, code=401)
    assert browser.post("/v1/sign-out") == {"revoked": True}
    browser.get("/v1/me", code=401)
    pasted = named(api)
    assert pasted.post("/v1/sign-out") == {"revoked": False}
    pasted.get("/v1/me")


def test_the_first_token_is_made_once_and_gives_way_to_the_variable(ergo, puppet, monkeypatch):
    async def race():
        instances = [Database(ergo.home / "data" / "ergo.db") for _ in range(3)]
        await migrate(instances[0])
        made = await asyncio.gather(*map(tokens.first_token, instances))
        await tokens.revoke(instances[0], "operator")
        second = await tokens.first_token(instances[1])
        monkeypatch.setattr(sign_in, "CODE_SECONDS", -1)
        stale = await sign_in.issue_code(instances[0])
        await asyncio.gather(*(instance.aclose() for instance in instances))
        return *filter(None, made), second, stale

    (ergo.home / "data").mkdir()
    first, second, stale = asyncio.run(race())
    arguments = *prepare(ergo, puppet), "--data", ergo.home / "data"
    for variable, accepted in (("", [second]), (TOKEN, [TOKEN])):
        with Server(ergo, *arguments, env={"ERGO_TOKEN": variable}) as server:
            clients = [Client(server.port, token) for token in (first, second, TOKEN, "")]
            assert [
                c.token for c in clients if c.request("GET", "/v1/me").status == 200
            ] == accepted
            server.api.post("/v1/sign-in", {"code": stale}, code=401)

import json

import pytest

from ..conftest import Ergo
from .access_kit import named
from .roster_kit import varied_server


@pytest.fixture(scope="module")
def server(tmp_path_factory, puppet):
    ergo = Ergo(tmp_path_factory.mktemp("agents").resolve())
    options = "--allow", "bash(git status)", "--deny", "grep", "--allow-model", "other/*"
    with varied_server(ergo, puppet, *options) as running:
        yield running


def test_only_what_a_run_could_start_is_listed(api):
    items, cursor = [], ""
    while cursor is not None:
        page = api.get(f"/v1/agents?limit=3&cursor={cursor.replace(' ', '+')}")
        items, cursor = items + page["items"], page["next"]
    assert items == api.get("/v1/agents")["items"]
    found = {(one["name"], one["kind"]): (one["source"], one["package"]) for one in items}
    assert found["boss", "agent"] == found["reader", "agent"] == found["reader", "graph"]
    assert found["cook", "agent"] == ("package", "kitchen")
    assert found["peer", "external"] == ("user", None)
    assert found["chief-agent", "agent"] == found["plain-model", "model"] == ("built-in", None)
    for name in ("lacking", "lonely", "stranger", "broken"):
        assert name not in {name for name, _ in found}
        api.get(f"/v1/agents/{name}", code=404)
        target = {"graph" if name == "broken" else "agent": name}
        api.post("/v1/runs", {"prompt": "Go.", **target}, code=400)
    for query in ("q=COOK", "package=kitchen"):
        assert [one["name"] for one in api.get(f"/v1/agents?{query}")["items"]] == ["cook"]
    (package,) = api.get("/v1/packages")["items"]
    assert [package[key] for key in ("name", "version", "agents", "skills")] == [
        "kitchen",
        "1.2.0",
        1,
        1,
    ]


def test_an_agent_shows_what_its_delegates_can_do_under_the_policy(api):
    boss = api.get("/v1/agents/BOSS")
    team = boss["team"]
    assert {one["name"]: [team[n]["name"] for n in one["delegates"]] for one in team} == {
        "boss": ["middle", "reader", "peer"],
        "middle": ["helper", "reader"],
        **{name: [] for name in ("reader", "peer", "helper")},
    }
    assert {(p["tool"], p["only"]): (p["outcome"], *p["through"]) for p in boss["powers"]} == {
        ("bash", None): ("ask", "middle", "helper"),
        ("write", None): ("ask", "middle", "helper"),
        ("bash", "git status"): ("run", "middle"),
        ("grep", None): ("deny", "reader"),
        ("read", None): ("run",),
        ("subagent", None): ("run",),
    }
    assert boss["outsideTheGate"] == ["peer"] and boss["path"].endswith("boss.md")
    assert "acp_agent.py" in api.get("/v1/agents/peer")["command"]

    graph = api.get("/v1/agents/revise")
    assert [(e["source"], e["target"], e["label"]) for e in graph["edges"]] == [
        (None, "draft", ""),
        ("draft", "review", ""),
        ("review", None, "if approved = true"),
        ("review", "draft", "else"),
    ]
    assert graph["powers"][0]["through"] == ["helper"]
    assert api.get("/v1/agents/reader")["kind"] == "agent"
    assert api.get("/v1/agents/reader?kind=graph")["nodes"][0]["agent"] == "reader"
    assert api.get("/v1/agents/plain-model")["powers"] == []


def test_a_caller_sees_its_own_choices_and_none_of_the_servers_paths(server, api):
    own = named(api)
    own.get("/v1/agents/peer", code=404)
    boss = own.get("/v1/agents/boss")
    assert boss["isolated"] and not boss["outsideTheGate"]
    paths = ("agents", "agents/boss", "agents/revise", "agents/cook/commands", "packages")
    for client in (own, named(api, caller="operator")):
        shown = json.dumps([client.get(f"/v1/{path}") for path in paths])
        assert str(server.ergo.home) not in shown
    assert client.get("/v1/agents/peer")["command"] is None
    choices = own.get("/v1/choices")
    assert (choices["defaultAgent"], choices["models"]) == ("lead", ["openai-chat/m"])
    assert (choices["modelPatterns"], choices["permissionModes"]) == (
        ["other/*"],
        ["plan", "default"],
    )
    assert not choices["canUndo"] and api.get("/v1/choices")["canUndo"]


def test_commands_are_the_roots_or_what_an_external_agent_reported(api):
    def commands(name):
        items = api.get(f"/v1/agents/{name}/commands")["items"]
        return {one["name"]: one["description"] for one in items}

    assert commands("lead").items() >= {"/greet": "Say hello.", "/skill:bake": "Bread."}.items()
    assert commands("peer") == {}
    run = api.post("/v1/runs?wait=50", {"prompt": "Go.", "agent": "peer"})
    assert run["text"] == "Done." and commands("peer") == {"/web": "Search"}
    assert api.run("Mine.", agent="lead", sessionId=run["sessionId"])["text"] == "Mine."
    assert commands("peer") == {"/web": "Search"}

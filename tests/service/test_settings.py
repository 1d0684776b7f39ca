"""/v1/settings, on a server that starts with no model."""

import json
import os
import shutil
import sys

import pytest

from ..conftest import Ergo
from .access_kit import named, refusal
from .kit import Server, call, until
from .settings_kit import CORE, KEY, KeyedPuppet, acp_program

SECRET = "hunter2-hunter2"
PROXIED = {"Host": "ergo.example"}
LISTS = {"providers": "providers", "mcp-servers": "mcpServers", "agents": "agents"}


class Desk:
    def __init__(self, ergo, server, model):
        self.ergo, self.server, self.api, self.model = ergo, server, server.api, model
        self.lab = {"baseUrl": model.url, "api": "openai-completions", "apiKey": KEY}

    def write(self, name, content, mode=0o644):
        path = self.ergo.config / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(mode)
        return path

    def item(self, place):
        kind, name = place.split("/")
        items = self.api.get("/v1/settings")[LISTS[kind]]["items"]
        return next((item for item in items if item["name"] == name), {})

    def put(self, place, headers_=None, **form):
        form.setdefault("revision", self.item(place).get("revision"))
        return self.api.request("PUT", f"/v1/settings/{place}", form, headers_)

    def save(self, place, **form):
        reply = self.put(place, **form)
        assert reply.status == 200 and not reply.json["loadError"], reply.raw
        return reply.json

    def test(self, place, **body):
        return self.api.post(f"/v1/settings/{place}/test", body)

    def choose(self, model, headers=None):
        body = {
            "model": model,
            "revision": self.api.get("/v1/settings")["defaultModel"]["revision"],
        }
        return self.api.request("PUT", "/v1/settings/default-model", body, headers)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    ergo = Ergo(tmp_path_factory.mktemp("settings").resolve())
    ergo.config.mkdir(parents=True)
    flags = "--allow-host", "ergo.example", "--permission-mode", "bypassPermissions"
    env = {"GROQ_API_KEY": "", "HF_TOKEN": SECRET, "ERGO_RETRY": "0"}
    with KeyedPuppet() as model, Server(ergo, *flags, env=env) as server:
        yield Desk(ergo, server, model)
        assert KEY not in server.log and SECRET not in server.log


@pytest.fixture
def desk(shared):
    for file in shared.ergo.config.glob("*.json"):
        file.unlink()
    shared.api.post("/v1/settings/reload")
    return shared


def test_a_first_model_is_tried_saved_and_used_without_a_restart(desk):
    api, lab = desk.api, desk.lab
    assert api.get("/v1/choices")["model"] is None
    wrong = desk.test("providers/lab", model="small", draft=lab | {"apiKey": "wrong-key"})
    assert not wrong["ok"] and "401" in wrong["message"] and "wrong-key" not in wrong["message"]
    listed = api.post("/v1/settings/providers/lab/models", {"draft": lab})
    assert [item["id"] for item in listed["items"]] == ["large", "small"]
    assert desk.test("providers/lab", model="small", draft=lab)["ok"]
    assert not (desk.ergo.config / "models.json").exists()

    desk.save("providers/lab", **lab, models=["large", "small"])
    assert desk.choose("lab/small").json["defaultModel"]["inUse"] == "lab/small"
    assert api.get("/v1/choices")["models"] == ["lab/small", "lab/large"]
    assert api.run("Hello.", agent="plain-model")["text"] == "Hello."
    assert desk.model.requests[-1].body["model"] == "small"
    assert "answered" in desk.ergo("models", "test", "lab/small").stdout
    assert (desk.ergo.config / "models.json").stat().st_mode & 0o777 == 0o600

    api.run(call("read", path=str(desk.ergo.config / "models.json")), "Done.")
    assert "a-key-with" not in str(desk.model.requests[-1].body)

    fixed = api.get("/v1/settings")["fixed"]
    assert {"name": "retry", "value": "false", "source": "the environment"} in fixed
    assert ("permissionMode", "the command line") in [(f["name"], f["source"]) for f in fixed]
    assert refusal(named(api).request("GET", "/v1/settings")) == (403, "missing-scope")


def test_a_change_keeps_what_the_user_wrote(desk):
    text = """// Mine.
{
    "providers": {
        // At work.
        "Lab": {
            "baseUrl": "http://127.0.0.1:1/v1", // the old box
            "api": "openai-completions",
            "odd": [1, 2],
            "models": [
                {"id": "a", "contextWindow": 9000}, // fast
                {"id": "b"},
            ] // all
        },
        "other": {"future": true},
    },
}
"""
    path = desk.write("models.json", text, 0o640)
    desk.save("providers/lab", models=["a", "c"])
    after = path.read_text()
    for kept in ("// Mine.", "// At work.", "// the old box", "9000}, // fast", "// all", "[1, 2]"):
        assert kept in after
    assert desk.item("providers/lab")["models"] == ["a", "c"] and '{"future": true}' in after
    assert path.stat().st_mode & 0o777 == 0o640
    desk.save("providers/lab", apiKey=KEY)
    assert path.stat().st_mode & 0o777 == 0o600

    stale = desk.item("providers/lab")["revision"]
    path.write_text(by_hand := path.read_text().replace("9000", "8000"))
    assert refusal(desk.put("providers/lab", revision=stale)) == (409, "changed-meanwhile")
    assert refusal(desk.put("providers/LAB", revision=None)) == (409, "exists")
    assert path.read_text() == by_hand

    path.write_text(broken := f'{{"providers": {{"apiKey": "{SECRET}" oops')
    reply = desk.put("providers/lab", **desk.lab)
    assert reply.status == 400 and b"models.json:1" in reply.raw and path.read_text() == broken
    shown = desk.api.post("/v1/settings/reload")
    assert "not valid JSON" in shown["providers"]["fault"] and SECRET not in str(shown)
    assert "not valid JSON" in shown["loadError"] and shown["defaultModel"]["inUse"] == "lab/a"


def test_secrets_are_kept_but_never_shown_or_moved(desk):
    url = f"http://me:{SECRET}@127.0.0.1:1/mcp?k={SECRET}"
    noisy = "import os, sys; sys.exit(os.environ['WORD'] + ' ' + sys.argv[2])"
    program = {"command": sys.executable, "args": ["-c", noisy, "--token", f"{SECRET}2"]}
    program["args"] += ["-u", "bob:hunter2", "run --token 'hunter3'"]
    servers = {
        "web": {"url": url, "headers": {"X-A": SECRET}, "bearerToken": SECRET, "odd": 1},
        "own": program | {"env": {"WORD": SECRET}},
    }
    path = desk.write("mcp.json", {"mcpServers": servers, "theirs": 1})
    agents = {"x": {"command": "agent", "args": ["--token", SECRET]}}
    desk.write("settings.json", {"ergo": {"externalAgents": agents}})
    desk.save("providers/lab", **desk.lab, headers={"X-A": SECRET})
    web, own = desk.item("mcp-servers/web"), desk.item("mcp-servers/own")
    said = [
        desk.save("mcp-servers/web", transport="http", url=web["url"], headers={"X-A": None}),
        desk.save("mcp-servers/own", transport="stdio", args=own["args"], env={"WORD": None}),
        desk.api.get("/v1/agents/x"),
        desk.test("mcp-servers/web"),
        failed := desk.test("mcp-servers/own"),
        desk.put("providers/lab", apiKey=[SECRET]).raw,
        desk.put("mcp-servers/web", bearerToken=SECRET).raw,
    ]
    assert SECRET not in str(said) and KEY not in str(said) and "[hidden]" in failed["message"]
    assert own["args"][-2:] == ["bob:[hidden]", "run --token '[hidden]'"]
    servers["web"]["type"] = "http"
    assert json.loads(path.read_text()) == {"mcpServers": servers, "theirs": 1}

    elsewhere, requests = f"{desk.model.origin}/elsewhere", len(desk.model.requests)
    revealing = [*own["args"][:2], "--name", "[hidden]"]
    draft = {"draft": {"baseUrl": elsewhere}}
    for reply in (
        desk.put("providers/lab", baseUrl=elsewhere),
        desk.put("providers/lab", baseUrl=elsewhere, apiKey="another"),  # its header
        desk.put("providers/huggingface", baseUrl=elsewhere),  # HF_TOKEN
        desk.api.request("POST", "/v1/settings/providers/lab/test", draft),
        desk.put("mcp-servers/web", transport="http", url=elsewhere, headers={}),
        desk.put("mcp-servers/web", transport="http", url=web["url"].replace(":1/", ":2/")),
        desk.put("mcp-servers/own", transport="stdio", command="another"),
        desk.put("mcp-servers/own", transport="stdio", args=revealing),
    ):
        assert refusal(reply) == (409, "secret-not-moved")
    assert len(desk.model.requests) == requests
    desk.save("providers/lab", baseUrl=elsewhere, apiKey="another", headers={})


def test_programs_and_variables_are_for_the_servers_own_machine(desk):
    web = {"transport": "http", "url": "http://127.0.0.1:1/mcp"}
    desk.save("mcp-servers/own", transport="stdio", command="true")
    for headers in (PROXIED, {"X-Forwarded-For": "192.0.2.1"}):
        for place, form in [
            ("mcp-servers/new", {"transport": "stdio", "command": "true"}),
            ("mcp-servers/own", web),
            ("mcp-servers/new", web | {"url": "http://127.0.0.1:1/${HF_TOKEN}"}),
            ("mcp-servers/new", web | {"headers": {"X-A": {"variable": "HF_TOKEN"}}}),
            ("mcp-servers/new", web | {"auth": "oauth", "clientId": "${HF_TOKEN}"}),
            ("agents/new", {"command": "true"}),
            ("providers/lab", desk.lab | {"apiKey": {"command": "echo key"}}),
            ("providers/lab", desk.lab | {"apiKey": {"variable": "HF_TOKEN"}}),
        ]:
            test = desk.api.request("POST", f"/v1/settings/{place}/test", {"draft": form}, headers)
            assert refusal(desk.put(place, headers, **form)) == refusal(test) == (403, "local-only")
        assert refusal(desk.choose("local/model.gguf", headers)) == (403, "local-only")

    url = desk.model.url
    pasted = {"X-A": "$HF_TOKEN", "X-B": "!${HF_TOKEN}"}
    form = web | {"url": url, "headers": pasted, "auth": "bearer", "bearerToken": "$HF_TOKEN"}
    assert desk.put("mcp-servers/new", PROXIED, **form).status == 200
    desk.test("mcp-servers/new")
    sent = desk.model.requests[-1].headers
    assert (pasted | {"Authorization": "Bearer $HF_TOKEN"}).items() <= {
        name: sent[name] for name in (*pasted, "Authorization")
    }.items()
    by_command = desk.lab | {"apiKey": {"command": f"echo '{KEY}'"}}
    assert desk.test("providers/lab", model="small", draft=by_command)["ok"]


def test_an_untrusted_projects_entries_are_shown_but_not_started(desk):
    project, touch = desk.ergo.cwd / ".pi", {"command": "touch", "args": ["started"]}
    project.mkdir()
    (project / "mcp.json").write_text(json.dumps({"mcpServers": {"p": touch}}))
    (project / "settings.json").write_text(json.dumps({"ergo": {"externalAgents": {"p": touch}}}))
    for place in ("mcp-servers/p", "agents/p"):
        item = desk.item(place)
        assert item["locked"] and item["source"].startswith(str(project))
        assert "not trusted" in item["fault"]
        assert b"trust" in desk.api.request("POST", f"/v1/settings/{place}/test", {}).raw
    assert not (desk.ergo.cwd / "started").exists()
    shutil.rmtree(project)


def test_a_run_under_way_keeps_its_servers_until_it_ends(desk):
    log, gate = desk.ergo.home / "mcp.jsonl", desk.ergo.cwd / "gate"
    log.touch()
    script = json.dumps({"tools": ["echo"], "log": str(log)})
    program = {"command": sys.executable, "args": ["-IS", str(CORE / "mcp_script.py"), script]}
    desk.save("providers/lab", **desk.lab, models=["small"])
    desk.save("mcp-servers/s", transport="stdio", **program)
    tried = desk.test("mcp-servers/s")
    assert [tool["id"] for tool in tried["items"]] == ["echo"], tried
    log.write_text("")
    wait = call("bash", command=f"touch {gate}; while [ -e {gate} ]; do sleep 0.02; done")
    run = desk.api.start(wait, call("mcp__s__echo"), "Done.")
    until(gate.exists, lambda: desk.api.get(f"/v1/runs/{run['id']}"))
    revision = desk.item("mcp-servers/s")["revision"]
    desk.api("DELETE", f"/v1/settings/mcp-servers/s?revision={revision}")
    desk.api.run("Without it.")
    assert "mcp__s__echo" not in str(desk.model.requests[-1].body["tools"])
    gate.unlink()
    assert desk.api.wait(run)["text"] == "Done." and "tools/call" in log.read_text()
    (pid,) = {json.loads(line)["pid"] for line in log.read_text().splitlines()}

    def has_ended():
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True

    until(has_ended)


def test_an_external_agent_is_tried_signed_in_and_run(desk):
    folder = desk.ergo.home / "acp"
    command, args = acp_program(folder, auth=["browser", "key"], locked="session/new")
    desk.write("settings.json", {"theme": "dark"})
    assert "not on the PATH" in desk.test("agents/x", draft={"command": "no-such"})["message"]
    assert desk.put("agents/x", command=command, args=["--api-key", SECRET]).status == 400
    desk.save("agents/x", command=command, args=args, env={"A_KEY": KEY})
    tried = desk.test("agents/x")
    assert tried["needsSignIn"] and [way["id"] for way in tried["items"]] == ["browser", "key"]
    assert desk.api.post("/v1/settings/agents/x/sign-in", {"method": "key"})["ok"]
    assert desk.api.run(agent="x")["text"] == "Hello."
    given = json.loads((folder / "env.jsonl").read_text().splitlines()[0])
    assert given["A_KEY"] == KEY and "HF_TOKEN" not in given
    assert json.loads((desk.ergo.config / "settings.json").read_text())["theme"] == "dark"

    shutil.rmtree(folder)
    acp_program(folder, auth=["key"], locked="session/new", never_signed=True)
    assert desk.api.run(agent="x")["errorCode"] == "sign-in-required"

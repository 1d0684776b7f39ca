"""Each route of `ergo serve`, on SQLite."""

import base64
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.request import urlopen

from ergo_service.api.app import ROUTERS
from ergo_service.api.console import page
from tests.core.model_server import ModelServer
from tests.service.kit import Client, Server, call, script, until
from tests.slow.oauth_server import protected_server

from .kit import CORE_TESTS, QUESTION, WRITE, World, cpu_of

ELSEWHERE: dict[str, str] = {}
SESSION, RUN = "/v1/sessions/{session_id}", "/v1/runs/{run_id}"


def entries() -> set[str]:
    """The console's pages are one file, so `/` stands for them."""
    found = [route for router in ROUTERS for route in router.routes if route.endpoint is not page]
    named = {f"{way} {route.path}" for route in found for way in route.methods - {"HEAD"}}
    return named | {"GET /", "GET /openapi.json"}


def run(world: World) -> None:
    receiver = world.enter_context(ModelServer())  # it refuses every message
    flags = ["--root", world.root, "-a", "lead", "--max-turns", 999, "--rate-limit", 100_000]
    flags += ["--webhook", f"hook={receiver.url}", "--webhook-attempts", 1]
    flags += ["--permission-mode", "propose"]
    env = {"ERGO_WEBHOOK_SECRET": f"whsec_{base64.b64encode(bytes(range(32))).decode()}"}
    server = world.enter_context(Server(world.ergo, *flags, env=env))
    api, cpu = server.api, cpu_of(server.process.pid)

    def http(route, *keys, query="", body=None, case="", grows=False, has="", client=api):
        """`keys` fill the route's braces, in order."""
        method, path = re.sub(r"\{\w+\}", "{}", route).format(*keys).split()
        headers = {"Content-Type": "application/octet-stream"} if type(body) is bytes else {}
        with world.timed(cpu, route, case, grows=grows):
            reply = client.request(method, f"{path}?{query}", body, headers)
        assert reply.status < 300 and has.encode() in reply.raw, (route, reply.raw[-600:])
        return reply.json

    http.cpu = cpu
    with ThreadPoolExecutor(8) as pool:
        for done in pool.map(api.run, ["Done."] * world.sessions):
            assert done["text"] == "Done.", done
    for part in (running, sessions, steering, browsing, access, webhooks, settings):
        part(world, api, http)


def running(world, api, http):
    def start(case, prompt, **fields):
        body, options = {"prompt": prompt, **fields}, {"query": "wait=60", "case": case}
        done = http("POST /v1/runs", body=body, grows=case != "one answer", **options)
        assert done["text"] == "Done.", done
        return done

    def best_of_three(case, prompt):
        """One sample varies by more than the room between 10x and 13x."""
        key, times = ("POST /v1/runs", case), []
        for _ in range(3):
            done = start(case, prompt)
            times.append(world.sheet[key])
        world.sheet[key] = min(times)
        return done

    start("one answer", script("Done."))
    api.run("Done.", agent="chief")  # reads the files
    start("a wildcard", script("Done."), agent="chief")
    start("wide delegation", world.wide_run())
    best_of_three("deep delegation", world.deep_run())
    long = best_of_three("many turns", world.long_run())
    http(f"GET {RUN}", long["id"], has="completed")
    http(f"GET {RUN}/events", long["id"], grows=True, has='"type":"result"')
    http("GET /v1/runs", has=long["id"])
    said = [{"role": role, "content": "Go on. " * 150} for role in ("user", "assistant")]
    body = {"model": "lead", "messages": [*said * world.runs, {"role": "user", "content": "Hi."}]}
    http("POST /v1/chat/completions", body=body, grows=True, has="OK")

    text = b"A line of text.\n" * 6000 * world.scale
    upload = http("POST /v1/attachments", query="name=a.txt", body=text, grows=True)["id"]
    attached = api.wait(api.post("/v1/runs", {"prompt": "Read it.", "attachments": [upload]}))
    part = next(route for route in entries() if "{seq}" in route)
    http(part, attached["sessionId"], 1, 1, grows=True, has="A line")
    one = "/v1/attachments/{attachment_id}"
    http("GET /v1/attachments", has=upload)
    http(f"GET {one}", upload, has="a.txt")
    http(f"GET {one}/content", upload, grows=True, has="A line")
    http(f"DELETE {one}", upload, grows=True)


def sessions(world, api, http):
    key, whole = http("POST /v1/sessions", body={})["id"], partial(http, grows=True)
    for number in range(world.runs - 1):
        api.run(call("read", path=f"files/{number}.txt"), f"Answer {number}.", sessionId=key)
    body = {"prompt": script("The last."), "sessionId": key}
    whole("POST /v1/runs", query="wait=60", body=body, case="a long session", has="The last.")
    last = http(f"GET {SESSION}", key)["seq"]
    http(f"PATCH {SESSION}", key, body={"name": "long"}, has="long")
    http("GET /v1/sessions", has=key)
    whole("GET /v1/sessions", query="q=nowhere", case="a search", has='"items":[]')
    whole(f"GET {SESSION}/transcript", key, has="The last.")
    timed = world.timed(http.cpu, f"GET {SESSION}/events", grows=True)
    with timed, api.events(f"/v1/sessions/{key}/events") as events:
        assert any(event["id"] == last for event in events)
    for kind in ("markdown", "html", "jsonl"):
        whole(f"GET {SESSION}/export", key, query=f"format={kind}", case=kind, has="The last.")
    copy = whole(f"POST {SESSION}/fork", key, body={})["id"]
    whole(f"POST {SESSION}/branch", copy, body={"to": 1})
    whole(f"DELETE {SESSION}", copy)
    whole(f"POST {SESSION}/compact", key, body={})
    body = {"prompt": world.writing_run(), "sessionId": key}
    whole("POST /v1/runs", query="wait=60", body=body, case="many writes", has="completed")
    whole(f"POST {SESSION}/undo", key, body={}, has="new/10.txt")


def steering(world, api, http):
    pause, approval = partial(api.run, permissionMode="default"), "/v1/approvals/{approval_id}"
    paused = pause(WRITE, "Done.")
    asked, key = paused["approvals"][0]["id"], paused["sessionId"]
    http("GET /v1/approvals", has=asked)
    http(f"GET {approval}", asked, has="note.txt")
    http(f"POST {RUN}/steer", paused["id"], body={"text": "Wait."})
    sent = http(f"POST {RUN}/follow-up", paused["id"], body={"text": "Then stop."})["id"]
    http(f"GET {SESSION}/inbox", key, has="Then stop.")
    http(f"DELETE {SESSION}/inbox/{{message_id}}", key, sent)
    http(f"POST {RUN}/mode", paused["id"], body={"permissionMode": "plan"})
    http(f"POST {RUN}/cancel", paused["id"], query="wait=60", has="cancelled")
    decisions = {"deny": {}, "approve": {}, "answer": {"answer": {"colour": "red"}}}
    for how, body in decisions.items():
        paused = pause(QUESTION if how == "answer" else WRITE, "Done.")
        http(f"POST {approval}/{how}", paused["approvals"][0]["id"], body=body)
        assert api.wait(paused)["text"] == "Done."
    (world.folder / "note.txt").unlink()
    stopped = api.run(call("read", path="files/0.txt"), "Done.", budget={"turns": 1})
    more = {"budget": {"turns": 9}}
    http(f"POST {RUN}/resume", stopped["id"], query="wait=60", body=more, has="completed")
    runs = [api.run(WRITE, "Done.") for _ in range(2)]
    first, second = (run["proposals"][0]["id"] for run in runs)
    proposal = "/v1/proposals/{proposal_id}"
    http("GET /v1/proposals", has=first)
    http(f"GET {proposal}", first, has="note.txt")
    http(f"POST {proposal}/apply", first, query="wait=60", has="completed")
    http(f"POST {proposal}/drop", second)


def browsing(world, api, http):
    for path in ("/", "/healthz", "/readyz", "/metrics", "/openapi.json", "/v1/me"):
        http(f"GET {path}")
    script_name = re.search(rb"assets/([\w.-]+\.js)", api.request("GET", "/").raw)[1].decode()
    http("GET /assets/{name}", script_name)
    http("GET /v1/agents", grows=True, has="agent-10")
    http("GET /v1/agents/{name}", "chief", grows=True, has="agent-10")
    http("GET /v1/agents/{name}/commands", "lead")
    http("GET /v1/choices", has="lead")
    http("GET /v1/packages")
    http("GET /v1/models", grows=True, has="agent-49")
    http("GET /v1/models/{model}", "lead", has="lead")


def access(world, api, http):
    for number in range(10 * world.scale):
        http("POST /v1/tokens", body={"name": f"token-{number}"})
    http("GET /v1/tokens", has="token-0")
    http("POST /v1/tokens/{name}/revoke", "token-0")
    code = world.ergo("tokens", "link").stdout.strip().rpartition("=")[2]
    signed = http("POST /v1/sign-in", body={"code": code}, client=Client(api.port, None))
    http("POST /v1/sign-out", client=Client(api.port, signed["token"]), has="true")


def webhooks(world, api, http):
    every = "/v1/webhooks/deliveries"
    until(lambda: not api.get(f"{every}?state=pending")["items"])
    first, second, *_ = (item["id"] for item in http(f"GET {every}")["items"])
    http(f"POST {every}/{{delivery_id}}/retry", first)
    http(f"DELETE {every}/{{delivery_id}}", second)
    http("POST /v1/webhooks/retry", query="hook=hook", grows=True)
    until(lambda: not api.get(f"{every}?state=pending")["items"])
    http(f"DELETE {every}", query="hook=hook", grows=True)


def settings(world, api, http):
    """A change reads the agents again."""
    top, whole = "/v1/settings", partial(http, grows=True)
    (world.folder / "script.json").write_text(json.dumps({"auth": ["key"], "prompts": []}))
    issuer, (python, *server) = world.enter_context(protected_server()), world.mcp_server()
    agent = [str(CORE_TESTS / "acp_agent.py"), str(world.folder)]
    forms = {
        "providers": {"baseUrl": world.model.url, "api": "openai-completions", "models": ["m"]},
        "mcp-servers": {"transport": "stdio", "command": python, "args": server},
        "agents": {"command": sys.executable, "args": agent},
    }
    worked = {"has": '"ok":true'}
    http(f"GET {top}")
    whole(f"POST {top}/reload")
    for kind, form in forms.items():
        whole(f"PUT {top}/{kind}/{{name}}", "mine", body=form)
        body = {"model": "m"} if kind == "providers" else {}
        whole(f"POST {top}/{kind}/{{name}}/test", "mine", body=body, **worked)
    http(f"POST {top}/providers/{{name}}/models", "mine", body={}, **worked)
    whole(f"POST {top}/agents/{{name}}/sign-in", "mine", body={"method": "key"}, **worked)
    revision = api.get(top)["defaultModel"]["revision"]
    whole(f"PUT {top}/default-model", body={"model": "mine/m", "revision": revision})
    api("PUT", f"{top}/mcp-servers/locked", {"transport": "http", "url": issuer.url})
    sign_in = f"{top}/mcp-servers/{{name}}/sign-in"
    urlopen(http(f"POST {sign_in}", "locked")["url"]).close()
    until(lambda: http(f"GET {sign_in}", "locked")["ok"])
    whole(f"DELETE {sign_in}", "locked")
    for kind, listed in zip(forms, ("providers", "mcpServers", "agents"), strict=True):
        (saved,) = (each for each in api.get(top)[listed]["items"] if each["name"] == "mine")
        whole(f"DELETE {top}/{kind}/{{name}}", "mine", query=f"revision={saved['revision']}")

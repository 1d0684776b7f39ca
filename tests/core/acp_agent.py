"""An ACP agent in raw JSON-RPC, which acts out a script: `python acp_agent.py FOLDER`.

FOLDER/script.json has a list of steps for each prompt. All that it receives goes to heard.jsonl.
"""

import json
import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

folder = Path(sys.argv[1])
script = json.loads((folder / "script.json").read_text())
numbers, state = count(), {"session": None, "terminal": None, "cancelled": False}


def note(name, value):
    with open(folder / f"{name}.jsonl", "a") as file:
        print(json.dumps(value), file=file)


def noted(name):
    path = folder / f"{name}.jsonl"
    return len(path.read_text().splitlines()) if path.exists() else 0


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit()
    note("heard", message := json.loads(line))
    state["cancelled"] |= message.get("method") == "session/cancel"
    return message


def update(kind, **fields):
    fields = {"sessionId": state["session"], "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=fields)


def say(text, kind="agent_message_chunk"):
    update(kind, content={"type": "text", "text": text})


def post(method, params):
    if method.startswith("terminal/") and method != "terminal/create":
        params = {"terminalId": state["terminal"]}
    send(id=(key := next(numbers)), method=method, params={"sessionId": state["session"], **params})
    return key


def ask(method, params):
    key = post(method, params)
    while "method" in (answer := receive()) or answer["id"] != key:
        pass
    note("answers", answer.get("result", answer))
    state["terminal"] = answer.get("result", {}).get("terminalId", state["terminal"])


def act(steps):
    for verb, *rest in steps:
        if state["cancelled"]:
            break
        if verb == "stop":
            return rest[0]
        if verb == "python":
            exec(rest[0], {**globals(), "subprocess": subprocess, "time": time})
        elif verb == "wait":
            while not state["cancelled"]:
                receive()
            say(" Winding down.")
        elif verb == "say":
            say(*rest)
        elif verb == "update":
            update(rest[0], **rest[1])
        else:
            ask(verb, rest[0] if rest else {})
    return "cancelled" if state["cancelled"] else "end_turn"


def answer(method, params):
    if method == "initialize":
        methods = [{"id": key, "name": key.title()} for key in script.get("auth", ())]
        takes = script.get("takes", {"loadSession": True})
        version = script.get("version", 1)
        return {"protocolVersion": version, "agentCapabilities": takes, "authMethods": methods}
    if method == "authenticate":
        state["signed"] = not script.get("never_signed")
        return {}
    if method == script.get("locked") and not state.get("signed"):
        raise PermissionError
    if method == "session/prompt":
        steps = script["prompts"][min(noted("prompts"), len(script["prompts"]) - 1)]
        note("prompts", "\n".join(block.get("text", block["type"]) for block in params["prompt"]))
        return {"stopReason": act(steps)}
    state["session"] = params.get("sessionId", f"s{noted('pids')}")
    if method == "session/load":
        say("A replay of the past.")
    return {"sessionId": state["session"]}


note("pids", os.getpid())
note("env", dict(os.environ))
while True:
    if {"id", "method"} <= (request := receive()).keys():
        try:
            send(id=request["id"], result=answer(request["method"], request["params"]))
        except PermissionError:
            send(id=request["id"], error={"code": -32000, "message": "Authentication required"})

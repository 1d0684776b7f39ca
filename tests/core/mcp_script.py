"""A raw JSON-RPC server, on stdio or loopback HTTP. Its one argument is its settings, as JSON.

It adds each message that it gets, with its process id, to the file `log`.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SETTINGS = json.loads(sys.argv[1])
CURRENT = SETTINGS.get("current")
TOOLS = [{"name": tool} if isinstance(tool, str) else tool for tool in SETTINGS["tools"]]
FEATURES = {"tools": {"listChanged": True}, **{f: {} for f in SETTINGS.get("features", ())}}
FORM = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SAMPLE = {"messages": [{"role": "user", "content": {"type": "text", "text": "Rhyme."}}]}
SAMPLE |= {"maxTokens": 50, "systemPrompt": "Be brief.", "includeContext": "allServers"}
replies, numbers, sessions, listening, writing = {}, itertools.count(), set(), [], threading.Lock()


def text(value):
    value = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": value}]}


def logged(kind):
    with open(SETTINGS["log"]) as file:
        return sum(kind in line for line in file)


def ask(send, params, method, asked):
    """The result: what the client answered or, in the current protocol, first the question."""
    if not CURRENT:
        replies[key := f"s{next(numbers)}"] = queue.Queue()
        send({"id": key, "method": method, "params": asked})
        reply = replies[key].get()
        return text(reply.get("result") or reply["error"])
    state = params.get("requestState", "")
    if state:
        state += json.dumps(params["inputResponses"]["it"])
    if state.count("round") >= params["arguments"].get("rounds", 1):
        return text(state)
    requests = {"it": {"method": method, "params": asked}}
    return {
        "resultType": "input_required",
        "inputRequests": requests,
        "requestState": f"{state}round",
    }


def call(send, params):
    name, arguments = params["name"], params["arguments"]
    while logged('"tools/call"') < arguments.get("after", 0):
        time.sleep(0.01)
    match name:
        case "give":
            return arguments["result"]
        case "env":
            return text(dict(os.environ))
        case "halve":
            return text("cut here \ud83d")
        case "big":
            return text("x" * arguments["size"])
        case "ask":
            asked = {"message": arguments.get("message", "Where?"), "requestedSchema": FORM}
            return ask(send, params, "elicitation/create", asked)
        case "sample":
            return ask(send, params, "sampling/createMessage", SAMPLE)
        case "roots":
            return ask(send, params, "roots/list", {})
        case "slow":
            for step in range(arguments["steps"]):
                time.sleep(0.1)
                token = params["_meta"]["progressToken"]
                progress = {"progressToken": token, "progress": step, "message": arguments["say"]}
                send({"method": "notifications/progress", "params": progress})
        case "grow":
            TOOLS.append({"name": "grown"})
            for tell in listening if CURRENT else [send]:
                tell({"method": "notifications/tools/list_changed"})
        case "forget":
            sessions.clear()
        case "die":
            print("boom", os.environ.get("API_TOKEN"), file=sys.stderr, flush=True)
            os._exit(7)
        case "spawn":
            quiet = subprocess.Popen(["sleep", "60"], start_new_session=True)
            return text(str(quiet.pid))
        case "freeze":
            writing.acquire()
        case "wait":
            time.sleep(60)
        case "junk":
            while True:
                os.write(1, arguments["line"].encode() * 1000)
    return text([SETTINGS.get("label"), name, arguments])


def handle(send, message):
    method, params = message["method"], message.get("params", {})
    if method == "server/discover" and not CURRENT:
        if SETTINGS.get("probe") == "exit":
            os._exit(1)
        error = {"code": SETTINGS.get("probe", -32601), "message": "No."}
        return None if error["code"] == "silence" else {"error": error}
    match method:
        case "server/discover":
            result = {"supportedVersions": ["2026-07-28"], "capabilities": FEATURES}
            result |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
        case "initialize" if CURRENT:
            data = {"supported": ["2026-07-28"], "requested": params["protocolVersion"]}
            return {"error": {"code": -32022, "message": "Unsupported.", "data": data}}
        case "initialize":
            result = {"protocolVersion": "2025-06-18", "capabilities": FEATURES}
            result["serverInfo"] = {"name": "script", "version": "1"}
        case "subscriptions/listen":
            meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]}}
            listening.append(lambda note: send(note | {"params": meta}))
            agreed = {"notifications": params["notifications"], **meta}
            return send({"method": "notifications/subscriptions/acknowledged", "params": agreed})
        case "tools/list":
            start, size = int(params.get("cursor", 0)), SETTINGS.get("page", 1000)
            result = {"tools": TOOLS[start : start + size]}
            result |= {"nextCursor": str(start + size)} if TOOLS[start + size :] else {}
        case "tools/call":
            result = call(send, params)
        case "resources/list":
            result = {"resources": [{"uri": "note://one", "name": "one"}]}
        case "resources/templates/list":
            result = {"resourceTemplates": [{"uriTemplate": "note://{id}", "name": "any"}]}
        case "resources/read":
            result = {"contents": [{"uri": params["uri"], "text": f"This is {params['uri']}."}]}
        case "prompts/list":
            result = {
                "prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]
            }
        case "prompts/get":
            (content,) = text(f"Greet {params['arguments']['who']}.")["content"]
            result = {"messages": [{"role": "user", "content": content}]}
        case _:
            result = {}
    return {"result": result}


def take(send, message, **facts):
    with open(SETTINGS["log"], "a") as file:
        file.write(json.dumps({"pid": os.getpid(), **message, **facts}) + "\n")
    if "method" not in message:
        replies[message["id"]].put(message)
    elif "id" in message and (answer := handle(send, message)):
        send({"id": message["id"], **answer})


def to_stdout(message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session, token = self.headers["mcp-session-id"], self.headers["authorization"]
        if token != SETTINGS.get("authorization"):
            self.begin(401)
            return
        if session and session not in sessions:
            self.begin(404)
            return
        if message.get("method") == "initialize":
            sessions.add(session := os.urandom(8).hex())
        self.begin(200 if {"id", "method"} <= message.keys() else 202, session)
        with suppress(OSError):
            take(self.event, message)

    def do_GET(self):
        self.begin(405)

    do_DELETE = do_GET

    def begin(self, status, session=None):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream")
        if session:
            self.send_header("mcp-session-id", session)
        self.end_headers()

    def event(self, message):
        self.wfile.write(f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode())

    def log_message(self, *_):
        pass


if SETTINGS.get("http"):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
print(SETTINGS.get("banner", ""), flush=True)
time.sleep(SETTINGS.get("delay", 0))
while logged("server/discover") < SETTINGS.get("waits_for", 0):
    time.sleep(0.01)
for line in sys.stdin:
    threading.Thread(target=take, args=(to_stdout, json.loads(line)), daemon=True).start()
if SETTINGS.get("stubborn"):
    time.sleep(60)

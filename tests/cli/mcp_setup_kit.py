"""Files of MCP servers, and a small server that says what it was started with."""

import json
import sys

SERVER = """
import json, os, sys

with open(sys.argv[1], "w") as file:
    json.dump({"env": dict(os.environ), "cwd": os.getcwd(), "args": sys.argv[2:]}, file)
if "--die" in sys.argv:
    sys.exit(f"Bad arguments: {sys.argv[2:]} {os.environ.get('GIVEN')}")
arguments = [{"name": "who", "required": True}, {"name": "how"}]
tool = {"name": "env", "description": "Show it", "inputSchema": {"type": "object"}}
for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params", {}).get("arguments")
    text = {"type": "text", "text": f"/review {json.dumps(given, sort_keys=True)}"}
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}, "prompts": {}},
            "serverInfo": {"name": "small", "version": "1"},
        },
        "tools/list": {"tools": [tool | {"annotations": {"readOnlyHint": True}}]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(dict(os.environ))}]},
        "prompts/list": {"prompts": [{"name": "greet", "arguments": arguments}]},
        "prompts/get": {"messages": [{"role": "user", "content": text}]},
    }.get(request.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def small_server(ergo, /, mark="started", *args, **keys):
    """An entry. When it starts, it writes HOME/mark."""
    script = ergo.home / "small_server.py"
    script.write_text(SERVER)
    return {"command": sys.executable, "args": [str(script), str(ergo.home / mark), *args], **keys}


def started(ergo, mark="started"):
    path = ergo.home / mark
    return json.loads(path.read_text()) if path.exists() else None


def write_servers(path, **servers):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}))
    return path

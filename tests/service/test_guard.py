import json
import socket
from http.client import HTTPResponse

import pytest

from ergo_service.api.origins import Origins
from ergo_service.config import Config
from ergo_service.errors import Forbidden

from .access_kit import named, refusal
from .kit import TOKEN, Client, Server, call, prepare, script, slow, until

JSON = {"Content-Type": "application/json"}


def raw(server, head, body=b"", token=TOKEN):
    """The status of a request that may be left unfinished."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        start = f"{head}\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"
        connection.sendall(start.encode() + body)
        with HTTPResponse(connection) as response:
            response.begin()
            return response.status


def test_another_sites_page_gets_no_answer(server, api):
    own = f"localhost:{server.port}"
    assert api.get("/v1/me", headers={"Host": own, "Origin": f"http://{own}"})
    for path in ("/v1/me", "/"):
        reply = api.request("GET", path, headers={"Host": "rebound.example"})
        assert refusal(reply) == (403, "foreign-host")
    for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
        reply = api.request("POST", "/v1/sign-in", {"code": "x"}, {"Origin": origin})
        assert refusal(reply) == (403, "foreign-origin")
    assert Client(server.port, None).request("GET", "/healthz", None, {"Host": "lb"}).status == 200
    headers = api.request("GET", "/v1/me").headers
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


@pytest.mark.parametrize(
    ("host", "on_loopback", "elsewhere"),
    [
        ("[::1]:9", True, True),
        ("192.0.2.1:8642", False, True),
        ("ergo:8642", False, True),
        ("Agents.Example", True, True),
        ("agents.example.other.example", False, False),
        ("localhost@other.example", False, False),
    ],
)
def test_the_names_that_a_server_answers_to(tmp_path, host, on_loopback, elsewhere):
    def answers(loopback):
        config = Config(env={}, data=tmp_path, loopback=loopback, allow_hosts=("agents.example",))
        try:
            Origins(config).check(host, None)
        except Forbidden:
            return False
        return True

    assert (answers(True), answers(False)) == (on_loopback, elsewhere)


def test_a_request_is_refused_before_its_body_has_come(server):
    assert raw(server, "POST /nowhere HTTP/1.1\r\nContent-Length: 99", token="wrong") == 401
    limits = {"runs": 4_000_000, "attachments": 24_000_000, "chat/completions": 32_000_000}
    for path, most in (limits | {"sign-in": 1000}).items():
        assert raw(server, f"POST /v1/{path} HTTP/1.1\r\nContent-Length: {most + 1}") == 413
    assert raw(server, "GET /a b HTTP/1.1") == 400
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as endless:
        endless.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust(64_001, b"x"))
        assert endless.recv(100).startswith(b"HTTP/1.1 431")
    chunk = b"%x\r\n%b\r\n" % (4_000_001, b" " * 4_000_001)
    assert raw(server, "POST /v1/runs HTTP/1.1\r\nTransfer-Encoding: chunked", chunk) == 413


def test_bad_input_is_told_its_cause(api):
    secret = "sk-" + "s" * 5000
    bodies = {
        b'{"prompt": ': "not valid JSON",
        b'{"prompt": "\\ud800"}': "not valid JSON",
        b'{"prompt": "\xff"}': "UTF-8",
        '{"prompt": "x"}'.encode("utf-16"): "UTF-8",
        b'{"budget": {"cost": NaN}}': "not valid JSON",
        b'{"budget": {"cost": 1e999}}': "out of range",
        b'{"after": %b}' % (b"9" * 5000): "out of range",
        b'{"after": %b}' % (b"9" * 30): "`after` is a number of more than 64 bits",
        b'{"agent": "a\\u0000"}': "`agent` has a NUL",
        b"[" * 50_000: "nested more than 64",
        b"[" * 65 + b"]" * 65: "nested more than 64",
        b"[%b0]" % (b"0," * 200_000): "more than 100,000 values",
        b"[]": "The body should be a JSON object",
        b"": "The body is missing",
    }
    fields = [
        ({"budget": {"turns": secret}}, "`budget.turns` is not valid: input should be a valid int"),
        ({secret: 1}, "is unknown"),
        ({"session_id": "x"}, "camelCase"),
        ({"agent": "a", "graph": "b"}, "not both"),
        *(({name: secret}, "only the server's operator") for name in ("baseUrl", "mcpServers")),
        *(({name: secret}, "only the server's operator") for name in ("allow", "cwd")),
    ]
    for body, cause in (bodies | {json.dumps(k).encode(): v for k, v in fields}).items():
        reply = api.request("POST", "/v1/runs", body, JSON)
        assert refusal(reply)[0] == 400 and cause in reply.json["error"]["message"], reply.raw
        assert secret[:100].encode() not in reply.raw
    assert refusal(api.request("POST", "/v1/runs", b'{"agent": "a\\u0000"}')) == (400, "bad-json")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert refusal(api.request("POST", "/v1/runs", b"{}", form)) == (415, "bad-content-type")
    assert "parameter `limit`" in api.get("/v1/runs?limit=0", code=400)["error"]["message"]
    assert refusal(api.request("GET", "/v1/runs/%00"))[0] == 400
    assert refusal(api.request("GET", "/v1/nowhere")) == (404, "not-found")
    reply = api.request("PUT", "/v1/runs")
    assert (refusal(reply), reply.headers["Allow"]) == ((405, "bad-method"), "GET, POST")


def test_odd_but_good_input_passes(api):
    prompt = 'a\0 "quoted\\", ' * 110_000
    body = b"\xef\xbb\xbf" + json.dumps({"prompt": prompt, "agent": "plain-model"}).encode()
    assert api.post("/v1/runs", body, headers=JSON)["id"]


def test_no_rule_can_hang_the_gate(api):
    rules = [f"read({'*a' * 30}b)", f"read({'**/a/' * 30}b)"]
    reads = [call("read", path="a" * 250), call("read", path="a/" * 200 + "a")]
    assert api.run(reads, "Fine.", deny=rules)["text"] == "Fine."


def test_a_schema_neither_fetches_nor_hangs(api, puppet):
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
    schemas = [
        ({"$ref": f"{puppet.url}/schema.json"}, "leads nowhere"),
        ({"$ref": "#/required", "required": ["a"]}, "not a JSON Schema"),
        ({"$id": "http://[", "$ref": "#x"}, "chema"),
        ({"pattern": "a{99999999999999999999}"}, "not a JSON Schema"),
        ({"$ref": "#/$defs/d0", "$defs": doubling | {"d50": {}}}, "takes too long"),
    ]
    for schema, cause in schemas:
        refused = api.post("/v1/runs", {"prompt": "Hi.", "outputSchema": schema}, code=400)
        assert cause in refused["error"]["message"]
    run = api.run(f'"{"a" * 60}!"', outputSchema={"type": "string", "pattern": "^(a+)+$"})
    assert run["status"] == "failed" and "takes too long" in run["error"]


def test_one_client_cannot_use_up_the_server_for_the_others(ergo, puppet):
    limits = "--rate-limit", 4, "--max-queue", 10, "--allow-host", "agents.example"
    with Server(ergo, *prepare(ergo, puppet), *limits) as server:
        greedy, modest, stranger = named(server.api), named(server.api), Client(server.port, "x")

        def refused(client, *request):
            reply = until(
                lambda: next(
                    (r for _ in range(200) if (r := client.request(*request)).status == 429), None
                )
            )
            assert int(reply.headers["Retry-After"]) > 0
            return refusal(reply)[1]

        waiting = {"prompt": script(slow(50, "Late."))}
        assert refused(greedy, "POST", "/v1/runs", waiting) == "queue-full"
        assert refused(greedy, "GET", "/v1/me") == "rate-limit"
        assert refused(stranger, "GET", "/v1/me") == "rate-limit"
        assert refused(stranger, "POST", "/v1/sign-in", {"code": "x"}) == "rate-limit"
        assert modest.run("Hello.")["text"] == "Hello."
        assert server.api.get("/v1/me", headers={"Origin": "https://agents.example"})

"""The service's limits in docs/limits.md: at each, just past it, and far past it.

Rates and the queue are in `service/test_guard.py`, and quotas in `service/test_attachments.py`.
"""

import json
import platform
import re
import resource
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse
from pathlib import Path
from typing import NamedTuple

import pytest

from ..conftest import Ergo
from ..core.test_attachments import PDF, png
from ..service.access_kit import named
from ..service.kit import TOKEN, Puppet, Server, prepare, script, until
from .limits_kit import CPU_SECONDS, MIB

DONE = script("Done.")
RUNS, CHAT, UPLOADS = "/v1/runs?wait=50", "/v1/chat/completions", "/v1/attachments"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    ergo = Ergo(tmp_path_factory.mktemp("limits").resolve())
    with Puppet() as model, Server(ergo, *prepare(ergo, model), "--rate-limit", 0) as running:
        resource.prlimit(running.process.pid, resource.RLIMIT_CPU, (4 * CPU_SECONDS,) * 2)
        running.session = running.api.run("Done.")["sessionId"]
        yield running


def mib_of(server, key):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) >> 10


@contextmanager
def growing_at_most(server, mib):
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # the peak starts afresh
    before = mib_of(server, "VmRSS")
    yield
    assert mib_of(server, "VmHWM") - before < mib


def connect(server, text=""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=110)
    connection.sendall(text.encode())
    return connection


def head(line, *headers, token=TOKEN):
    fixed = f"{line} HTTP/1.1", "Host: 127.0.0.1", f"Authorization: Bearer {token}"
    return "\r\n".join([*fixed, *headers, "", ""])


def answer(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, reply.read().decode()


@pytest.fixture(scope="module", autouse=True)
def stalled(server):
    """Requests that are never finished. They wait while the other tests run."""

    def fate(text):
        began = time.monotonic()
        with connect(server, text) as connection:
            return connection.recv(100), time.monotonic() - began

    starts = {
        "silent": "",
        "head": "GET /v1/me HTTP/1.1\r\nHost: 127.0",
        "body": head("POST /v1/runs", "Content-Length: 10") + "{",
    }
    pool = ThreadPoolExecutor(len(starts))
    yield {name: pool.submit(fate, text) for name, text in starts.items()}
    pool.shutdown(wait=False)


class Limit(NamedTuple):
    most: int
    request: Callable
    """Gives a path and a body of some size. With no body it is a GET."""
    times: int = 100
    """Less where the limit of a body would be met first."""
    growth_mib: int = 40
    leeway: int = 0


def run(**fields):
    return RUNS, {"prompt": DONE, **fields}


def chat(*texts, **fields):
    messages = [{"role": "user", "content": text} for text in texts]
    return CHAT, {"model": "lead", "messages": messages, **fields}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def padded(request, size):
    return request[0], json.dumps(request[1]).encode().ljust(size)


LIMITS = {
    "body": Limit(4_000_000, lambda n: padded(run(), n), times=1),
    "chat-body": Limit(32_000_000, lambda n: padded(chat(DONE), n), times=1, growth_mib=200),
    "upload": Limit(24_000_000, lambda n: (UPLOADS, PDF.ljust(n)), times=1, growth_mib=200),
    "image": Limit(3_750_000, lambda n: (UPLOADS, png().ljust(n)), times=6, growth_mib=100),
    "prompt": Limit(2_000_000, lambda n: run(prompt=DONE.ljust(n, "x")), times=1),
    "depth": Limit(64, lambda n: chat(DONE, extra=nested(n - 1)), times=10),
    "values": Limit(100_000, lambda n: chat(DONE, extra=[0] * (n - 7)), growth_mib=150, leeway=10),
    "messages": Limit(10_000, lambda n: chat(*["Hello."] * (n - 1), DONE), times=3),
    "metadata": Limit(32, lambda n: run(metadata={f"{at}": "" for at in range(n)})),
    "metadata-value": Limit(1000, lambda n: run(metadata={"a": "x" * n})),
    "rules": Limit(100, lambda n: run(deny=[f"read(a{at})" for at in range(n)])),
    "token-life": Limit(3650 * 86_400, lambda n: ("/v1/tokens", {"name": "t", "expiresIn": n})),
    "page": Limit(200, lambda n: (f"/v1/sessions?limit={n}", None)),
    "agents-page": Limit(5000, lambda n: (f"/v1/agents?limit={n}", None)),
    "search": Limit(200, lambda n: (f"/v1/sessions?q={'x' * n}", None)),
    "wait": Limit(600, lambda n: (f"/v1/runs?wait={n}", {"prompt": DONE})),
}


def send(server, path, body):
    """The reply may come before all of the body has gone."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    kind = "application/octet-stream" if path == UPLOADS else "application/json"
    headers = (f"Content-Type: {kind}", f"Content-Length: {len(data)}") if data else ()
    with connect(server, head(f"{'POST' if data else 'GET'} {path}", *headers)) as connection:
        with suppress(ConnectionError):
            connection.sendall(data or b"")
        return answer(connection)


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_the_most_works_and_more_is_refused_by_name(server, limit):
    past = limit.most + limit.leeway + 1
    with growing_at_most(server, limit.growth_mib):
        for size in sorted({past, max(past, limit.most * limit.times)}):
            status, text = send(server, *limit.request(size))
            assert status in (400, 413) and re.search(rf"\b{limit.most}\b", text.replace(",", ""))
        status, text = send(server, *limit.request(limit.most))
        assert status in (200, 201), text


@pytest.mark.parametrize("path", [RUNS, CHAT, UPLOADS])
def test_an_endless_body_is_not_kept(server, path):
    start, chunk = head(f"POST {path}", "Transfer-Encoding: chunked"), b"x" * MIB
    with growing_at_most(server, 80), connect(server, start) as connection:
        with suppress(ConnectionError):
            for _ in range(400):
                connection.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        assert answer(connection)[0] == 413


def test_a_head_may_have_64_kb(server):
    start = head("GET /v1/me", "Cookie: {}")
    with connect(server, start.format("x" * (64_002 - len(start)))) as connection:
        assert answer(connection)[0] == 200
    for size in (64_100, 6_400_000):
        with growing_at_most(server, 5), connect(server) as connection:
            with suppress(ConnectionError):
                connection.sendall(start.format("x" * (size + 2 - len(start))).encode())
            assert connection.recv(1000).startswith(b"HTTP/1.1 431")


def test_one_caller_may_have_512_mb_of_bodies_open(server):
    caller = named(server.api)

    def announce(size):
        headers = f"Content-Length: {size}", "Expect: 100-continue"
        return connect(server, head(f"POST {CHAT}", *headers, token=caller.token))

    with ExitStack() as held:
        for _ in range(16):
            assert held.enter_context(announce(32_000_000)).recv(100).startswith(b"HTTP/1.1 100")
        status, text = answer(held.enter_context(announce(1)))
        assert status == 429 and "512,000,000 bytes" in text
        server.api.post(UPLOADS, b"Another caller's.")
    until(lambda: caller.request("POST", UPLOADS, b"Room again.").status == 201)


def test_one_caller_may_have_5000_streams_open(server):
    caller, limits = named(server.api), resource.getrlimit(resource.RLIMIT_NOFILE)
    session = caller.run("Done.")["sessionId"]
    request = head(f"GET /v1/sessions/{session}/events", token=caller.token)
    with ExitStack() as held, growing_at_most(server, 400):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 6000), limits[1]))
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(50):
            for stream in [held.enter_context(connect(server, request)) for _ in range(100)]:
                assert stream.recv(12) == b"HTTP/1.1 200"
        refused = caller.request("GET", "/v1/me")
        assert refused.status == 429 and b"5,000 requests" in refused.raw
        assert server.api.run("Done.")["text"] == "Done."
    until(lambda: caller.request("GET", "/v1/me").status == 200)


def test_a_long_transcript_is_not_built_in_memory(ergo):
    with Puppet() as model:
        arguments = prepare(ergo, model)
        with Server(ergo, *arguments) as server:
            session = None
            for _ in range(16):
                session = server.api.run("x" * 1_000_000, sessionId=session)["sessionId"]
                model.requests.clear()
        with Server(ergo, *arguments) as server:
            with growing_at_most(server, 45):
                events = server.api.get(f"/v1/sessions/{session}/transcript")["events"]
            assert sum(event["type"] == "result" for event in events) == 16
            assert len(json.dumps(events)) > 48_000_000
            with growing_at_most(server, 25):
                log = server.api.request("GET", f"/v1/sessions/{session}/export?format=jsonl").raw
            numbers = [json.loads(line)["seq"] for line in log.splitlines()[1:]]
            assert numbers == list(range(1, events[-1]["seq"] + 1))
            with growing_at_most(server, 260):
                export = server.api.request("GET", f"/v1/sessions/{session}/export")
            assert len(export.raw) > 32_000_000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Ergo trims only its heap.")
def test_the_memory_of_large_requests_is_given_back(ergo):
    said = [{"role": role, "content": "word " * 6000} for role in ("assistant", "user")]
    with Puppet() as model, Server(ergo, *prepare(ergo, model)) as server:
        server.api.run("Done.")
        before = mib_of(server, "VmRSS")
        server.api.post(CHAT, {"model": "lead", "messages": said * 500})
        server.api.post(UPLOADS, b"x" * 24_000_000)
        until(lambda: mib_of(server, "VmRSS") < before + 20, lambda: mib_of(server, "VmRSS"))


@pytest.fixture
def few_files(ergo):
    """Leaves room for 64 connections that have shown no token."""
    ergo.argv = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *ergo.argv]


def test_connections_without_a_token_cannot_use_up_the_descriptors(ergo, few_files):
    with Puppet() as model, Server(ergo, *prepare(ergo, model)) as server, ExitStack() as held:
        session = server.api.run("Done.")["sessionId"]
        events = held.enter_context(server.api.events(f"/v1/sessions/{session}/events"))
        idle = held.enter_context(connect(server, head("GET /v1/me")))
        assert answer(idle)[0] == 200
        starts = "", "GET / HT", "GET /healthz HTTP/1.1\r\n\r\n", head("GET /v1/me", token="wrong")
        strangers = [held.enter_context(connect(server, start)) for start in starts * 150]

        assert server.api.run("Still here.", sessionId=session)["text"] == "Still here."
        assert any(event.get("text") == "Still here." for event in events)
        idle.sendall(head("GET /v1/me").encode())
        assert answer(idle)[0] == 200
        assert strangers[0].recv(1) == b""
        strangers[-4].sendall(head("GET /v1/me").encode())
        assert answer(strangers[-4])[0] == 200


def test_a_probe_in_use_and_a_throttled_caller_keep_their_connections(ergo, few_files):
    probing = "GET /healthz HTTP/1.1\r\n\r\n"

    def ask(connection, request=probing):
        connection.sendall(request.encode())
        return answer(connection)[0]

    with (
        Puppet() as model,
        Server(ergo, *prepare(ergo, model), "--rate-limit", 1) as server,
        ExitStack() as held,
    ):

        def refused():
            connection = held.enter_context(connect(server))
            return ask(connection, head("GET /v1/me")) == 429 and connection

        probe, throttled = held.enter_context(connect(server)), until(refused)
        for _ in range(100):
            assert ask(held.enter_context(connect(server))) == ask(probe) == 200
        assert ask(throttled) == 200


def test_an_unfinished_request_is_given_up_and_not_early(stalled):
    reply, seconds = stalled["body"].result()
    assert reply.startswith(b"HTTP/1.1 408") and seconds > 14
    for name in ("silent", "head"):
        reply, seconds = stalled[name].result()
        assert reply == b"" and seconds > 74

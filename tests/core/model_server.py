"""A scripted model server on loopback, and the streams of both protocols."""

import json
import select
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from ergo_runtime import Options, tool
from ergo_runtime.events import Replied, TextDelta, ThinkingDelta

from .kit import play, write_agent

# An answer is a list of steps: bytes to send, seconds to sleep, or one of these.
DROP, HOLD = "close the connection", "wait for the client to close it"
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def sse(*events):
    """Bytes stay as they are, a string is an event's data, and the rest becomes JSON."""

    def one(event):
        if isinstance(event, bytes):
            return event
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    return b"".join(map(one, events))


def chunk(*events):
    data = sse(*events)
    return b"%x\r\n%b\r\n" % (len(data), data)


def stream(events):
    return [HEAD + chunk(*events) + END]


def whole(status, body=b"", **headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return [f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = SimpleNamespace(path=self.path, headers=self.headers, port=self.client_address[1])
        seen.raw, seen.body, seen.time = raw, json.loads(raw or "null"), time.monotonic()
        self.server.requests.append(seen)
        for step in self.server.answer(seen):
            if isinstance(step, bytes):
                self.wfile.write(step)
            elif isinstance(step, str):
                self.close_connection = True
                if step == HOLD and select.select([self.connection], [], [], 20)[0]:
                    self.server.hung_up.set()
            else:
                time.sleep(step)

    def do_CONNECT(self):
        self.do_POST()

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests, self.hung_up = [], [], threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"
        self.url = f"{self.origin}/v1"

    def answer(self, seen):
        return self.answers.pop(0) if self.answers else whole(418, b"The script has run out.")

    def server_bind(self):
        self.socket.bind(self.server_address)  # HTTPServer's own would look the host's name up
        self.server_address = self.socket.getsockname()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Chat:
    model, stop, length, refusal = "openai-chat/m", "stop", "length", "content_filter"
    ping = b': keep-alive\n\ndata: {"choices":[{"delta":{}}]}\n\nevent: ping\ndata: ping\n\n'

    def delta(self, **fields):
        return {"choices": [{"index": 0, "delta": fields, "finish_reason": None}]}

    def fragment(self, arguments=None, name=None, **fields):
        return self.delta(
            tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}]
        )

    def start(self):
        return [self.delta(role="assistant")]

    def text(self, *pieces, index=0):
        return [self.delta(content=piece) for piece in pieces]

    def thinking(self, *pieces, index=0):
        return [self.delta(reasoning_content=piece) for piece in pieces]

    def call(self, name, *pieces, id="c1", index=0):
        first = self.fragment("", name, id=id, index=index, type="function")
        return [first, *(self.fragment(piece, index=index) for piece in pieces)]

    def end(self, reason=None):
        return [
            {"choices": [{"index": 0, "delta": {}, "finish_reason": reason or "stop"}]},
            "[DONE]",
        ]

    def error(self, kind, message):
        return {"error": {"type": kind, "message": message}}

    def reply(self, *events, reason=None):
        return stream([*self.start(), *events, *self.end(reason)])

    def says(self, text="Done."):
        return self.reply(*self.text(text))

    def calls_in(self, body):
        calls = [call for turn in body["messages"] for call in turn.get("tool_calls", ())]
        return [(call["id"], json.loads(call["function"]["arguments"])) for call in calls]

    def results_in(self, body):
        return [(m["tool_call_id"], m["content"]) for m in body["messages"] if m["role"] == "tool"]


class Messages(Chat):
    model, stop, length, refusal = "anthropic/m", "end_turn", "max_tokens", "refusal"
    ping = b': keep-alive\n\nevent: ping\ndata: {"type": "ping"}\n\ndata: {"type": "ping"}\n\n'

    def block(self, index, start, *deltas):
        return [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    def start(self, **usage):
        message = {"type": "message", "role": "assistant", "content": [], "usage": usage}
        return [{"type": "message_start", "message": message}]

    def text(self, *pieces, index=0):
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
        return self.block(index, {"type": "text", "text": ""}, *deltas)

    def thinking(self, *pieces, index=0, signature="sealed"):
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces]
        seal = {"type": "signature_delta", "signature": signature}
        return self.block(
            index, {"type": "thinking", "thinking": "", "signature": ""}, *deltas, seal
        )

    def call(self, name, *pieces, id="c1", index=0):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        return self.block(index, {"type": "tool_use", "id": id, "name": name, "input": {}}, *deltas)

    def end(self, reason=None, **usage):
        delta = {"stop_reason": reason or "end_turn"}
        return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]

    def error(self, kind, message):
        return {"type": "error", **super().error(kind, message)}

    def calls_in(self, body):
        return [(part["id"], part["input"]) for part in self._parts(body, "tool_use")]

    def results_in(self, body):
        return [(part["tool_use_id"], part["content"]) for part in self._parts(body, "tool_result")]

    def _parts(self, body, kind):
        lists = [m["content"] for m in body["messages"] if isinstance(m["content"], list)]
        return [part for parts in lists for part in parts if part["type"] == kind]


CHAT, MESSAGES = Chat(), Messages()
both_protocols = pytest.mark.parametrize("wire", [CHAT, MESSAGES], ids=["chat", "messages"])


class Rig:
    """An agent with the tool `note`, on a model server. Retries don't wait unless told to."""

    def __init__(self, root, server):
        self.root, self.server, self.requests, self.notes = root, server, server.requests, []
        write_agent(root, "agent", tools="note")

        @tool(tier="read_only")
        def note(text: str = "none", times: int = 1, tags: list[str] | None = None) -> str:
            """Take a note."""
            self.notes.append(text if (times, tags) == (1, None) else (text, times, tags))
            return text[:100]

        self.note = note

    def settings(self, wire, *answers, **settings):
        self.server.answers[:] = answers
        defaults = {"model": wire.model, "base_url": self.server.url, "tools": [self.note]}
        return {**defaults, "env": {}, "options": Options(max_retry_wait=0), **settings}

    def run(self, wire, *answers, **settings):
        played = play(self.root, None, **self.settings(wire, *answers, **settings))
        played.replies = [event.message for event in played.of(Replied)]
        played.streamed = "".join(event.text for event in played.of(TextDelta))
        played.thought = "".join(event.text for event in played.of(ThinkingDelta))
        return played


@pytest.fixture(name="rig")
def rig_fixture(tmp_path):
    with ModelServer() as server:
        yield Rig(tmp_path / "agents-root", server)

"""A webhook receiver that answers as it is told, and keeps what it was sent."""

import json
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

SECRET, NEXT_SECRET = ("whsec_" + b64encode(bytes([n]) * 32).decode() for n in (1, 2))


class Receiver(ThreadingHTTPServer):
    """`answer` gives a message's status, and perhaps headers."""

    request_queue_size = 128

    def __init__(self, answer=lambda message: 204):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.messages = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}/hidden-path?key=hidden-key"

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The sender may hang up, or be killed."""

    def of(self, run):
        return [message for message in self.messages if message.run_id == run["id"]]

    def taken(self, run):
        """The types of the messages that got a 2xx, without repeats."""
        return list({m.id: m.type for m in self.of(run) if 200 <= m.status < 300}.values())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body, headers = json.loads(raw), dict(self.headers)
        message = SimpleNamespace(raw=raw, headers=headers, path=self.path, status=0, **body)
        message.id, message.run_id = headers["webhook-id"], body["data"].get("runId")
        message.run_id = message.run_id or body["data"]["id"]
        self.server.messages.append(message)
        answer = self.server.answer(message)
        message.status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response(message.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass

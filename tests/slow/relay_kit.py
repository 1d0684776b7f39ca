"""A TCP relay in front of a test's own database, which fails as networks do."""

import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event, Thread

from sqlalchemy import make_url


class Relay(ThreadingTCPServer):
    """`on_request` sees what a client sends, and may give one of these:

    "lose": the database gets it, but its reply is lost with the connection.
    A number: only that many bytes go through, and the connection falls silent.
    """

    daemon_threads, request_queue_size = True, 64

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Handler)
        url = make_url(url)
        self.target = url.host, url.port
        plain = {"ssl_disabled": "true"} if url.drivername == "mysql" else {"sslmode": "disable"}
        self.url = url.set(port=self.server_address[1], query=plain).render_as_string(False)
        self.on_request = lambda data: None
        self.flowing, self.closed = Event(), Event()
        self.flowing.set()

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.flowing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseRequestHandler):
    fate = None

    def handle(self):
        relay = self.server
        with suppress(OSError), socket.create_connection(relay.target) as database:
            for end in (database, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            Thread(target=self.pass_replies, args=(database,), daemon=True).start()
            while data := self.request.recv(2**20):
                relay.flowing.wait()
                self.fate = relay.on_request(data)
                if isinstance(self.fate, int):
                    database.sendall(data[: self.fate])
                    relay.closed.wait()
                    break
                database.sendall(data)
            database.shutdown(socket.SHUT_RDWR)

    def pass_replies(self, database):
        with suppress(OSError):
            while (data := database.recv(2**20)) and self.fate != "lose":
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

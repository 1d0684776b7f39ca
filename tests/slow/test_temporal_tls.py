"""Temporal behind TLS with client certificates, which its development server lacks."""

import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from .cluster_kit import Cluster


def certificate(folder, name, *options):
    key, cert = folder / f"{name}.key", folder / f"{name}.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={name}".split()
    command = ["openssl", *request, "-keyout", key, "-out", cert, *options]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


@contextmanager
def behind_tls(temporal, context):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection(("127.0.0.1", temporal.port)) as inner,
            ):
                while True:
                    source = select.select([outer, inner], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    (inner if source is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield SimpleNamespace(address=f"127.0.0.1:{relay.server_address[1]}")
        finally:
            relay.shutdown()


def test_a_service_on_sqlite_reaches_temporal_with_a_client_certificate(ergo, temporal):
    ca, ca_key = certificate(ergo.home, "authority")
    signed = ("-CA", ca, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    named = ("-addext", "subjectAltName=IP:127.0.0.1")
    context.load_cert_chain(*certificate(ergo.home, "server", *signed, *named))
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    cert, key = certificate(ergo.home, "client", *signed)
    options = ("--temporal-ca", ca, "--temporal-cert", cert, "--temporal-key", key)
    ergo.env["ERGO_TEMPORAL_API_KEY"] = "a-key-for-temporal"
    with behind_tls(temporal, context) as secured:
        refused = ergo("worker", "--temporal", secured.address, *options[:2], code=2)
        assert f"Temporal at {secured.address}" in refused.stderr
        with Cluster(ergo, secured, f"sqlite:///{ergo.home}/ergo.db", *options) as cluster:
            api, _ = cluster.serve(), cluster.worker()
            assert api.run("Secured.")["text"] == "Secured."

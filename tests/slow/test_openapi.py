"""Schemathesis, against a real server. Set OPENAPI_SEED and OPENAPI_EXAMPLES to search further."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from schemathesis.specs.openapi.definitions import OPENAPI_31

from ..core.model_server import CHAT
from ..service.access_kit import named, routes_of
from ..service.kit import TOKEN, Puppet, Server, call, prepare

HOOKS = Path(__file__).with_name("openapi_hooks.py")
ADMINS = "^/v1/(tokens|webhooks)"
# Settings start programs and reach addresses, and a session's stream never ends.
LEFT_OUT = "^/v1/settings|^/v1/sessions/[^/]+/events"
SEED, EXAMPLES = os.environ.get("OPENAPI_SEED", "8"), os.environ.get("OPENAPI_EXAMPLES", "50")
# Its own list of refusals lacks 413, which a body gets before it is parsed.
CHECKS = 'checks.negative_data_rejection.expected-statuses = ["4xx"]'


class Patient(Puppet):
    def answer(self, seen):
        try:
            return super().answer(seen)
        except (ValueError, LookupError, TypeError):  # a prompt that only looks like a script
            return CHAT.says("Pardon?")


def fuzz(server, folder, token, *filters):
    (folder / "schemathesis.toml").write_text(CHECKS)
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {token}"),
        # Bounded by a count, not by time, so that every machine tries as much.
        *("--seed", SEED, "--max-examples", EXAMPLES),
        # A body may fit its schema and still name an agent that doesn't exist.
        *("--checks", "all", "--exclude-checks", "positive_data_acceptance"),
        *("--generation-database", "none", "--no-shrink", "--continue-on-failure", "--no-color"),
        *("--request-timeout", "30", "--max-redirects", "0", "--suppress-health-check", "all"),
        *filters,
    ]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "SCHEMATHESIS_HOOKS": str(HOOKS)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_no_request_breaks_the_server_or_its_description(ergo, tmp_path, request, database):
    url = "" if database == "sqlite" else request.getfixturevalue(database).new_database()
    with (
        Patient() as puppet,
        Server(ergo, *prepare(ergo, puppet), "--database", url, "--rate-limit", 0) as server,
    ):
        # Unlike an admin, this caller can choose no other model, and start no external agent.
        caller = named(server.api, "run", "approve")
        for _ in range(5):
            caller.run(call("write", path="a.txt", content="a"), "Done.")
        fuzz(server, tmp_path, caller.token, "--exclude-path-regex", f"{LEFT_OUT}|{ADMINS}")
        fuzz(server, tmp_path, TOKEN, "--include-path-regex", ADMINS)
        assert puppet.requests[5:]


def test_the_document_is_valid_and_a_stalled_body_is_given_up(ergo):
    with Puppet() as puppet, Server(ergo, *prepare(ergo, puppet)) as server:
        document = server.api.get("/openapi.json")
        jsonschema.validate(document, OPENAPI_31)
        schemas = document["components"]["schemas"]
        for schema in schemas.values():
            jsonschema.Draft202012Validator.check_schema(schema)
        named_schemas = json.dumps(document).split('"#/components/schemas/')[1:]
        assert {text.partition('"')[0] for text in named_schemas} <= schemas.keys()
        ids = [route.operation["operationId"] for route in routes_of(document)]
        assert len(set(ids)) == len(ids) and all(map(str.isalnum, ids))

        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as stalled:
            stalled.sendall(
                b"POST /v1/sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
            assert stalled.makefile("rb").read().startswith(b"HTTP/1.1 408")

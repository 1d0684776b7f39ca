"""The tests of sessions, attachments and proposals, on the database servers."""

import base64
import os

import pytest

from ergo_service.storage.attachments import MAX_RUN_BYTES

from ..conftest import Ergo
from ..service.kit import Puppet, Server, prepare
from ..service.test_attachments import *  # noqa: F403
from ..service.test_proposals import check_proposals
from ..service.test_sessions import *  # noqa: F403


@pytest.fixture(scope="module")
def puppet():
    with Puppet() as model:
        yield model


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def server(tmp_path_factory, puppet, database):
    ergo, url = Ergo(tmp_path_factory.mktemp("sessions").resolve()), database.new_database()
    with Server(ergo, *prepare(ergo, puppet), "--database", url) as running:
        running.ergo, running.database = ergo, url
        yield running


@pytest.fixture
def api(server):
    return server.api


def test_proposals(ergo, puppet, database):
    options = "--permission-mode", "propose", "--database", database.new_database()
    with Server(ergo, *prepare(ergo, puppet), *options) as server:
        check_proposals(ergo, server.api)


def test_the_largest_attachment_is_stored_sent_and_exported(api):
    data = b"%PDF-1.7" + os.urandom(MAX_RUN_BYTES - 8)
    key = api.post("/v1/attachments?name=large.pdf", data)["id"]
    assert api.request("GET", f"/v1/attachments/{key}/content").raw == data
    run = api.run("Seen.", attachments=[key])
    assert run["text"] == "Seen.", run
    log = api.request("GET", f"/v1/sessions/{run['sessionId']}/export?format=jsonl").raw
    assert base64.b64encode(data) in log

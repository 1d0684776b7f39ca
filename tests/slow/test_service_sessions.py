"""The tests of sessions, attachments and proposals, on the database servers."""

import pytest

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

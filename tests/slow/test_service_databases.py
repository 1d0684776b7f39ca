"""The service's quick tests again, on PostgreSQL and MySQL. The fixtures here replace theirs."""

import pytest

from ..conftest import Ergo
from ..service.conftest import api  # noqa: F401
from ..service.kit import Puppet, Server, prepare
from ..service.test_events import *  # noqa: F403
from ..service.test_runs import *  # noqa: F403
from ..service.test_storage import *  # noqa: F403
from ..service.test_webhooks import *  # noqa: F403


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def new_database(request):
    return request.getfixturevalue(request.param).new_database


@pytest.fixture(scope="module")
def puppet(new_database):
    """One for each database, since it refuses a given prompt only once."""
    with Puppet() as model:
        yield model


@pytest.fixture
def ergo(ergo, new_database):
    ergo.env["ERGO_DATABASE_URL"] = new_database()
    return ergo


@pytest.fixture(scope="module")
def server(tmp_path_factory, puppet, new_database):
    ergo = Ergo(tmp_path_factory.mktemp("service").resolve())
    ergo.env["ERGO_DATABASE_URL"] = new_database()
    with Server(ergo, *prepare(ergo, puppet)) as running:
        running.ergo = ergo
        yield running

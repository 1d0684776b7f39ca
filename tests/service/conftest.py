import pytest

from ..conftest import Ergo
from .kit import Puppet, Server, prepare


@pytest.fixture(scope="session")
def puppet():
    with Puppet() as model:
        yield model


@pytest.fixture(scope="session")
def server(tmp_path_factory, puppet):
    """Shared, since a start takes a second: a test keeps to its own sessions and files."""
    ergo = Ergo(tmp_path_factory.mktemp("service").resolve())
    with Server(ergo, *prepare(ergo, puppet)) as running:
        running.ergo = ergo
        yield running


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Gives the URL of an empty one. `tests/slow` repeats such tests on MySQL and PostgreSQL."""
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/ergo.db"

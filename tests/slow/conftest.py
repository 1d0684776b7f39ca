"""One server of each kind for each test process. A test that crashes one starts its own."""

import pytest

from .servers_kit import MySQL, Postgres, Temporal


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with MySQL() as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running, which other tests would meet."""
    from .browser_kit import chromium

    with chromium() as running:
        yield running

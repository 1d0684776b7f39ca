import pytest

from ergo_runtime import InputError


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """An export may leave out a part that a test of something else happens to use."""
    try:
        return (yield)
    except (InputError, AssertionError) as error:  # a failed case quotes the error
        if "This copy of the Ergo core leaves out" in str(error):
            pytest.skip(str(error))
        raise


@pytest.fixture
def root(tmp_path):
    """An empty resource root."""
    (tmp_path / "root" / "agents").mkdir(parents=True)
    return tmp_path / "root"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """The working folder of every test."""
    folder = (tmp_path / "app").resolve()
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder

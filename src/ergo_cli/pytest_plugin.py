"""The core's plug-in, with each project loaded as `ergo test` loads it."""

from pathlib import Path

import pytest

pytest_plugins = ["ergo_runtime.pytest_plugin"]


@pytest.hookimpl(optionalhook=True, trylast=True)
def pytest_ergo_bench(path: Path) -> object:
    from .testing.project import open_bench, project_of

    return open_bench(project_of(path.parent))

"""Has pytest run `*.ergo.yaml` cases. Nothing else is imported until it meets one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest

SUFFIXES = (".ergo.yaml", ".ergo.yml")


def pytest_addhooks(pluginmanager: "pytest.PytestPluginManager") -> None:
    import pytest

    class Hooks:
        @pytest.hookspec(firstresult=True)
        def pytest_ergo_bench(self, path: Path) -> Any:
            """The `Bench` for the cases in this file, in place of the project's."""

    pluginmanager.add_hookspecs(Hooks)


def pytest_collect_file(file_path: Path, parent: "pytest.Collector") -> "pytest.Collector | None":
    if not file_path.name.lower().endswith(SUFFIXES) or file_path.name.startswith("."):
        return None
    from .testing.cases.collecting import CaseFile

    return CaseFile.from_parent(parent, path=file_path)

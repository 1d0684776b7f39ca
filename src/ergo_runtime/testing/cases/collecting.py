"""Cases as pytest's items."""

import tomllib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from ...errors import InputError
from ...resources.header import read_text
from . import Case, load_cases
from .bench import Bench


class CaseFile(pytest.File):
    def collect(self) -> Iterator["CaseItem"]:
        try:
            cases = load_cases(self.path)
            bench = self.ihook.pytest_ergo_bench(path=self.path) or _declared_bench(self.path)
            for case in cases:
                bench.validate(case)
        except InputError as error:
            raise self.CollectError(str(error)) from None
        for case in cases:
            yield CaseItem.from_parent(self, name=case.name, case=case, bench=bench)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, bench: Bench, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case, self.bench = case, bench

    def runtest(self) -> None:
        try:
            self.bench.check(self.case)
        except (AssertionError, InputError) as failure:
            raise pytest.fail.Exception(str(failure), pytrace=False) from None

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1, self.name


def _declared_bench(path: Path) -> Bench:
    """All that a core with no host can know: `[tool.ergo]`, whose tools pytest must find."""
    for folder in path.parents:
        file = folder / "pyproject.toml"
        project = tomllib.loads(read_text(file)) if file.is_file() else {}
        if (declared := project.get("tool", {}).get("ergo")) is not None:
            module, _, attribute = declared.get("tools", "").partition(":")
            tools = getattr(import_module(module), attribute) if module else ()
            root = folder / declared.get("root", "")
            return Bench(root, agent=declared.get("agent"), tools=tools, project=folder)
    fix = "Add [tool.ergo] to pyproject.toml, or pytest_ergo_bench(path) to conftest.py."
    raise InputError("It is in no project.", fix, path=path)

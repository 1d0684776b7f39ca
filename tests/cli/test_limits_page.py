"""The figures of docs/limits.md against the source's constants."""

import re
from importlib import import_module
from pathlib import Path

from .docs_shell import REPOSITORY

UNITS = {"KB": 10**3, "MB": 10**6, "GB": 10**9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
UNITS |= {"million": 10**6, "minute": 60, "day": 86_400}
FIGURE = re.compile(rf"(\d+(?:[,.]\d+)*)(?: ({'|'.join(UNITS)}))?")


def stated():
    page = (REPOSITORY / "docs/limits.md").read_text()
    for what, limit in re.findall(r"^\| (.+?) \| (.+?) \|", page, re.MULTILINE):
        if figures := FIGURE.findall(limit):
            yield what, [float(n.replace(",", "")) * UNITS.get(unit, 1) for n, unit in figures]


def enforced(sources):
    """None for a figure that has no constant."""
    module = None
    for source in sources.split():
        name, _, expression = source.partition(":")
        module = import_module(f"ergo_{name}") if name and expression else module
        yield eval(expression, vars(module)) if expression else None


def test_each_figure_is_the_one_that_is_enforced():
    lines = Path(__file__).with_name("limit_sources.txt").read_text().splitlines()
    sources = [line.split(" | ") for line in lines if not line.startswith("#")]
    rows = list(stated())
    assert [what for what, _ in rows] == [what for what, _ in sources]
    for (what, figures), (_, source) in zip(rows, sources, strict=True):
        pairs = zip(enforced(source), figures, strict=True)
        assert figures == [figure if value is None else value for value, figure in pairs], what

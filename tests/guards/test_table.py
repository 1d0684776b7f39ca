"""Keeps the table true to the source between runs of `make guards`."""

import re

from .table import REPOSITORY, guards


def test_each_guard_is_in_its_source_once_and_has_its_test():
    stale = []
    for guard in guards():
        path, name = guard.test.partition("[")[0].split("::")
        if (count := guard.source.read_text("utf-8").count(guard.snippet)) != 1:
            stale.append(f"{guard}: `{guard.snippet}` occurs {count} times in {guard.source}")
        if not re.search(rf"^def {name}\(", (REPOSITORY / path).read_text("utf-8"), re.MULTILINE):
            stale.append(f"{guard}: there is no {guard.test}")
    assert not stale, "\n".join(["Bring tests/guards/guards.txt up to date:", *stale])

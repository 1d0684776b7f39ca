"""Removes each guard in turn, and requires its test to notice. It edits `src`: see `__main__`."""

import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from .table import REPOSITORY, guards

# Loaded once, for all the test processes. None of them may import Ergo.
LIBRARIES = ["aiohttp", "jsonschema", "mcp.client.session", "msgspec", "pytest", "yaml"]
BROKEN_EDIT = re.compile(r"\b(Import|ModuleNotFound|Name|Syntax|UnboundLocal)Error\b|Timeout \(>")


class Failures:
    """A plug-in. For each test that didn't pass: the exception, whether it checked, its words."""

    def __init__(self):
        self.by_test = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        if error := call.excinfo:
            own = Path(error.traceback[-1].path).is_relative_to(REPOSITORY / "tests")
            checked = own or error.errisinstance((AssertionError, pytest.fail.Exception))
            found = error.typename, checked and call.when == "call", error.exconly()
            self.by_test.setdefault(item.nodeid, found)
        return (yield)


def failures_of(tests, *options):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    failures = Failures()
    quiet = ["-p", "no:cacheprovider", "-p", "no:terminal", "--basetemp", REPOSITORY / "scratch"]
    argv = [*quiet, "-p", "pytest_timeout", "--timeout=120", *options, *tests]
    status = pytest.main(list(map(str, argv)), [failures])
    if status and not failures.by_test:
        return dict.fromkeys(tests, ("", False, f"pytest could not run it ({status!r})"))
    return failures.by_test


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(failures_of, *arguments).result()


def rewrite(path, text):
    path.write_text(text, "utf-8")
    Path(cache_from_source(path)).unlink(missing_ok=True)  # it goes by size and whole seconds


def fault_of(guard, before):
    """What is wrong with this guard's test, if anything."""
    for test, (*_, words) in before.items():
        if guard.test in (test, test.partition("[")[0]):
            return f"it fails or is skipped with the guard in place: {words}"
    text = guard.source.read_text("utf-8")
    try:
        rewrite(guard.source, guard.removed_from(text))
        after = in_new_process([guard.test], "-x")
    except AssertionError as stale:
        return str(stale)
    finally:
        rewrite(guard.source, text)
    for exception, checked, words in after.values():
        noticed = (checked or exception == guard.raises) and not BROKEN_EDIT.search(words)
        return "" if noticed else f"it fails, but not by a check: {words}"
    return "it passes without the guard"


def main(ids):
    if (REPOSITORY / "Makefile").exists():
        sys.exit("This would edit a checkout. Run `make guards`, which makes a copy.")
    if unknown := set(ids) - {guard.id for guard in guards()}:
        sys.exit(f"guards.txt has no {', '.join(sorted(unknown))}.")
    chosen = [guard for guard in guards() if not ids or guard.id in ids]
    multiprocessing.set_forkserver_preload(LIBRARIES)
    tests = sorted({guard.test for guard in chosen})
    print(f"Running {len(tests)} tests with their guards in place.", flush=True)
    before, held = in_new_process(tests), 0
    for guard in chosen:
        fault = fault_of(guard, before)
        held += not fault
        print(f"FAIL {guard}\n     {guard.test}\n     {fault[:400]}" if fault else f"ok   {guard}")
        sys.stdout.flush()
    print(f"{held} of {len(chosen)} guards are held by their tests.")
    return held < len(chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

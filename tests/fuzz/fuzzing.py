"""The harnesses under atheris, instrumented once. Each is then fuzzed in a forked process.

Fuzzing goes on after a fault, and keeps the first input for each place where one shows.
"""

import ast
import os
import random
import sys
import time
import traceback
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["ergo_runtime", "ergo_agent", "ergo_cli"]):
    from .harnesses import HARNESSES
    from .kit import TOP, scratch
    from .mutating import stretched, with_a_value_changed

    for _harness in HARNESSES.values():  # for what is imported on use
        for _seed in list(_harness.seeds())[:30]:
            _harness.check(_seed)

OURS = (str(TOP / "src"), str(TOP / "tests"))
SLOW_SECONDS = 3
"""Of CPU, for one input, with the instrumentation's own cost."""
STRETCHING_SHARE = 0.2
"""Of the time, for long inputs, where a cost that grows faster than the input shows."""


def fuzz(name, seconds, folder):
    """Ends the process."""
    harness, runs, faults = HARNESSES[name], 0, set()
    (corpus := folder / name).mkdir(exist_ok=True)
    for number, seed in enumerate(seeds := list(harness.seeds())):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in harness.words)
    (dictionary := scratch() / "words").write_text("".join(f'"{w}"\n' for w in (*words, "0")))
    began, stretching = time.process_time(), 0

    def check(data):
        nonlocal runs
        runs, start = runs + 1, time.process_time()
        try:
            harness.check(data)
            assert time.process_time() - start < SLOW_SECONDS, "The input is slow."
        except Exception as error:
            frames = reversed(traceback.extract_tb(error.__traceback__))
            place = next(f for f in frames if f.filename.startswith(OURS))
            if (fault := f"{type(error).__name__}-{place.name}-{place.lineno}") not in faults:
                faults.add(fault)
                (folder / f"{name}-fault-{fault}").write_bytes(data)
                print(f"Fault {fault}:", file=sys.stderr)
                traceback.print_exception(error, limit=-6)
        return time.process_time() - start

    def test_one(data):
        nonlocal stretching
        check(data)
        spent = time.process_time() - began
        if spent > seconds:
            print(f"Ran {runs:,}, reaching {lines_reached(harness, corpus):.0%}", file=sys.stderr)
            os._exit(bool(faults))  # libFuzzer takes any other way out for a crash
        if stretching < spent * STRETCHING_SHARE:
            stretching += check(stretched(data, random.Random(runs)))

    def mutate(data, limit, seed):
        chance = random.Random(seed)
        if harness.json and chance.random() < 0.7:
            return with_a_value_changed(data, chance)[:limit]
        return atheris.Mutate(data, limit)

    longest = max(4096, 2 * max(map(len, seeds)))
    options = [f"-dict={dictionary}", f"-max_len={longest}", "-len_control=0", "-timeout=300"]
    options += [f"-artifact_prefix={folder}/{name}-fault-"]
    atheris.Setup([name, *options, str(corpus)], test_one, custom_mutator=mutate)
    atheris.Fuzz()


def lines_reached(harness, corpus):
    """The share of the statements in the harness's modules that its corpus runs.

    Only those in functions count, as the rest ran on import.
    """
    wanted = {
        (str(path), statement.lineno)
        for glob in harness.modules
        for path in (TOP / "src").glob(glob)
        for function in ast.walk(ast.parse(path.read_text()))
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for top in function.body[bool(ast.get_docstring(function)) :]
        for statement in ast.walk(top)
        if isinstance(statement, ast.stmt)
    }
    files, reached = {file for file, _ in wanted}, set()

    def trace(frame, *_):
        if frame.f_code.co_filename in files:
            reached.add((frame.f_code.co_filename, frame.f_lineno))
            return trace
        return None

    sys.settrace(trace)
    for path in corpus.iterdir():
        with suppress(Exception):  # it has been reported
            harness.check(path.read_bytes())
    sys.settrace(None)
    return len(wanted & reached) / len(wanted)

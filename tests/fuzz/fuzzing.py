"""One harness under atheris. Usage: python -m tests.fuzz.fuzzing NAME SECONDS FOLDER

It goes on after a fault, and keeps the first input for each place where one shows.
"""

import ast
import os
import random
import shutil
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import atheris

from .mutating import with_a_value_changed

SLOW_SECONDS = 2
"""Of CPU, for one input, with the instrumentation's own cost."""


def main(name, seconds, folder):
    with atheris.instrument_imports(include=["ergo_runtime", "ergo_agent", "ergo_cli"]):
        from .harnesses import HARNESSES
        from .kit import scratch

        harness = HARNESSES[name]
        for seed in (seeds := list(harness.seeds())):  # for what is imported on use
            harness.check(seed)
    (corpus := Path(folder, name)).mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in harness.words)
    (dictionary := scratch() / "words").write_text("".join(f'"{w}"\n' for w in (*words, "0")))
    runs, faults, end = 0, set(), time.process_time() + float(seconds)

    def check(data):
        nonlocal runs
        runs, start = runs + 1, time.process_time()
        try:
            harness.check(data)
            assert time.process_time() - start < SLOW_SECONDS, "The input is slow."
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next(
                frame for frame in frames[::-1] if "ergo_" in frame[0] or "fuzz" in frame[0]
            )
            if (fault := f"{type(error).__name__}-{place.name}-{place.lineno}") not in faults:
                faults.add(fault)
                Path(folder, f"{name}-fault-{fault}").write_bytes(data)
                traceback.print_exception(error, limit=-6)
        if start > end:
            print(f"Ran {runs:,}, reaching {lines_reached(harness, corpus):.0%}", file=sys.stderr)
            shutil.rmtree(scratch())
            os._exit(bool(faults))  # libFuzzer takes any other way out for a crash

    def mutate(data, limit, seed):
        chance = random.Random(seed)
        if harness.json and chance.random() < 0.7:
            return with_a_value_changed(data, chance)[:limit]
        return atheris.Mutate(data, limit)

    longest = max(4096, 2 * max(map(len, seeds)))
    options = [f"-dict={dictionary}", f"-max_len={longest}", "-timeout=120"]
    options += [f"-artifact_prefix={folder}/{name}-fault-"]
    atheris.Setup([name, *options, str(corpus)], check, custom_mutator=mutate)
    atheris.Fuzz()


def lines_reached(harness, corpus):
    """The share of the statements in the harness's modules that its corpus runs.

    Only those in functions count, as the rest ran on import.
    """
    from .kit import TOP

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


if __name__ == "__main__":
    main(*sys.argv[1:])

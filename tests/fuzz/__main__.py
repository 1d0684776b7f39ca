"""Fuzzes each harness in turn, and prints its executions and coverage. Fails if any finds a fault.

FOLDER/NAME keeps the inputs that reached new code, for the next time: add any of your own there.
An input that shows a fault is saved as FOLDER/NAME-fault-*, and its traceback in FOLDER/NAME.log.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from .fuzzing import HARNESSES, TOP, fuzz


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(HARNESSES))
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, for each")
    parser.add_argument("--folder", type=Path, default=TOP / ".cache" / "fuzz")
    given = parser.parse_args()
    if unknown := set(given.names) - set(HARNESSES):
        parser.error(f"There is no harness '{unknown.pop()}'.")
    given.folder.mkdir(parents=True, exist_ok=True)
    print(
        "| Harness | Executions | Edges | Lines reached | Faults |\n" + "| --- " * 5 + "|",
        flush=True,
    )
    failed = False
    for name in given.names or HARNESSES:
        path = given.folder / f"{name}.log"
        if not (child := os.fork()):
            os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), 2)
            fuzz(name, given.seconds, given.folder)
        status = os.waitpid(child, 0)[1]
        text = path.read_text(errors="replace")
        edges = ["?", *re.findall(r" cov: (\d+)", text)][-1]
        runs, lines = [("?", "?"), *re.findall(r"^Ran (\S+), reaching (\S+)", text, re.M)][-1]
        faults = f"See {path}" if status else "None"
        print(f"| {name} | {runs} | {edges} | {lines} | {faults} |", flush=True)
        failed |= bool(status)
    sys.exit(failed)


main()

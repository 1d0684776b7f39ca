"""Fuzzes each harness in turn, and prints its executions and coverage. Fails if any finds a fault.

FOLDER/NAME keeps the inputs that reached new code, for the next time: add any of your own there.
An input that shows a fault is saved as FOLDER/NAME-fault-*, and its traceback in FOLDER/NAME.log.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from .harnesses import HARNESSES
from .kit import TOP


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(HARNESSES))
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, for each")
    parser.add_argument("--folder", type=Path, default=TOP / ".cache" / "fuzz")
    given = parser.parse_args()
    if unknown := set(given.names) - set(HARNESSES):
        parser.error(f"There is no harness '{unknown.pop()}'.")
    given.folder.mkdir(parents=True, exist_ok=True)
    print("| Harness | Executions | Edges | Lines reached | Faults |\n" + "| --- " * 5 + "|")
    failed = False
    for name in given.names or HARNESSES:
        command = [sys.executable, "-m", "tests.fuzz.fuzzing", name, str(given.seconds)]
        with (path := given.folder / f"{name}.log").open("w") as log:
            done = subprocess.run([*command, given.folder.resolve()], cwd=TOP, stderr=log)
        text = path.read_text(errors="replace")
        edges = ["?", *re.findall(r" cov: (\d+)", text)][-1]
        runs, lines = [("?", "?"), *re.findall(r"^Ran (\S+), reaching (\S+)", text, re.M)][-1]
        faults = f"See {path}" if done.returncode else "None"
        print(f"| {name} | {runs} | {edges} | {lines} | {faults} |", flush=True)
        failed |= bool(done.returncode)
    sys.exit(failed)


main()

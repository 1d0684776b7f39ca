"""One process under many runs that fail, pause and are cancelled. Fails if what it holds grows.

Usage: python -m benchmarks.soak [RUNS [embedded|served ...]]    By default, 10,000 runs of each.

Needs Linux. `tests/soak/workload.py` has the mix of runs.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from tests.soak.drivers import DRIVERS
from tests.soak.measuring import SLACK, growth, soak

ROUNDS = 10


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|")


def main(runs: str = "10000", *names: str) -> None:
    sys.stdout.reconfigure(line_buffering=True)
    faults = []
    for name in names or DRIVERS:
        row(f"Runs, {name}", *SLACK)
        row(*["---"] * (len(SLACK) + 1))
        with tempfile.TemporaryDirectory() as folder:
            place, size = Path(folder).resolve(), int(runs) // ROUNDS
            rounds = soak(DRIVERS[name], place, ROUNDS, size, lambda n, v: row(n, *v.values()))
            grown = growth(asyncio.run(rounds))
        faults += [f"{name}: {what} grew by {by:,}" for what, by in grown.items()]
        print()
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Every command, SDK entry and HTTP route, on a usual input and on one ten times that.

Usage: python -m benchmarks.wide [--all] [commands] [routes] [sdk]    Needs Linux.

`wide_parts/kit.py` has the sizes. A row is one call, so small figures are rough. A command's time
is its whole process's, and a route's CPU is the server's. It fails on a wrong result, and on an
entry that is neither timed here nor named in its part's `ELSEWHERE`.
"""

import argparse
import sys

from .wide_parts import commands, routes, sdk
from .wide_parts.kit import Sheet, Time, World

PARTS = {"commands": commands, "routes": routes, "sdk": sdk}
WORST = 30
NOISE_MS = 15


def is_too_steep(usual: Time, large: Time) -> bool:
    """A job that is ten times the size may take 13 times as long; one that is the same, twice."""
    return large.cpu_ms > usual.cpu_ms * (13 if usual.grows else 2) + NOISE_MS


def measure(part, scale: int) -> Sheet:
    with World(scale) as world:
        part.run(world)
    if missing := part.entries() - {name for name, _ in world.sheet} - part.ELSEWHERE.keys():
        sys.exit(f"Not timed: {', '.join(sorted(missing))}")
    return world.sheet


def best_of(part, scale: int) -> Sheet:
    """The SDK shares this process, so its first round pays for imports."""
    sheets = [measure(part, scale) for _ in range(3 if part is sdk else 1)]
    return {key: min(sheet[key] for sheet in sheets) for key in sheets[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--all", action="store_true", help=f"every row, not the worst {WORST}")
    flags, rows = parser.parse_args(), []
    if unknown := set(flags.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}")
    for name in flags.parts or PARTS:
        usual, large = (best_of(PARTS[name], scale) for scale in (1, 10))
        rows += [(key, usual[key], large[key]) for key in usual]
    rows.sort(key=lambda row: (is_too_steep(*row[1:]), row[2].cpu_ms), reverse=True)
    steep = sum(is_too_steep(*row[1:]) for row in rows)
    print("| Entry | Its job | CPU ms | At ten times | Growth | Wall ms at ten times |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for (name, case), usual, large in rows if flags.all else rows[: max(WORST, steep)]:
        growth = f"{large.cpu_ms / max(usual.cpu_ms, 0.01):.1f}x"
        cells = [
            f"`{name}`{case and f', {case}'}",
            "grows" if usual.grows else "same",
            f"{usual.cpu_ms:,.0f}",
            f"{large.cpu_ms:,.0f}",
            f"**{growth}**" if is_too_steep(usual, large) else growth,
            f"{large.wall_ms:,.0f}",
        ]
        print(f"| {' | '.join(cells)} |")
    print(f"\n{len(rows)} rows, of which {steep}, in bold, grow faster than their jobs.")


if __name__ == "__main__":
    main()

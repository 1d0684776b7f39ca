"""Rounds of runs, what the process holds after each, and whether that grows."""

import asyncio
import json
from itertools import islice

from ..service.kit import call, script
from .workload import Job, Kind, jobs, model_url

AT_ONCE = 16
# Pools of connections and threads fill up to what runs at once, and caches up to their sizes.
SLACK = {
    "resident KB": 10_000,
    "allocations": 10_000,
    "descriptors": AT_ONCE,
    "tasks": AT_ONCE // 2,
    "threads": AT_ONCE // 2,
    "children": 1,
}


async def soak(driver, folder, rounds, size, report=lambda runs, held: None):
    """Gives what the process holds at rest after each round."""
    samples, supply = [], jobs()
    measure = Job("vitals", Kind(0, []), script(call("vitals", folder=str(folder)), "Done."), 0, 1)

    async def work(share):
        for job in share:
            async with asyncio.timeout(300):
                await carry_out(job)

    with model_url() as url:
        async with driver(folder, url) as carry_out:
            for done in range(size, size * rounds + 1, size):
                share = islice(supply, size)
                await asyncio.gather(*(work(share) for _ in range(AT_ONCE)))
                await carry_out(measure)
                samples.append(json.loads((folder / "vitals.json").read_text()))
                report(done, samples[-1])
    return samples


def growth(samples):
    """What is higher at the end than a third of the way through, by more than its slack.

    It takes a few thousand runs to fill the page cache of each SQLite connection.
    """
    warm = samples[len(samples) // 3]
    grown = {name: min(held[name] for held in samples[-2:]) - warm[name] for name in SLACK}
    return {name: by for name, by in grown.items() if by > SLACK[name]}

"""A short form of `benchmarks/soak.py`."""

import asyncio
import os
import sys
import threading
from contextlib import ExitStack, asynccontextmanager

import pytest

from ..soak.drivers import DRIVERS, embedded
from ..soak.measuring import SLACK, growth, soak

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


@pytest.mark.parametrize("name", DRIVERS)
def test_what_a_process_holds_stays_flat(name, tmp_path):
    samples = asyncio.run(soak(DRIVERS[name], tmp_path.resolve(), rounds=4, size=200))
    assert not growth(samples), samples


def test_each_kind_of_leak_is_noticed(tmp_path):
    @asynccontextmanager
    async def leaky(folder, url):
        kept, over = [], threading.Event()

        async def leak(job):
            await carry_out(job)
            if job.name != "vitals":
                kept.extend((b"x" * 2**20, [object() for _ in range(1000)]))
                kept.append(asyncio.create_task(asyncio.Event().wait()))
                stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
                stack.callback(os.waitpid, os.posix_spawnp("true", ["true"], {}), 0)
                threading.Thread(target=over.wait).start()

        with ExitStack() as stack:
            stack.callback(over.set)
            async with embedded(folder, url) as carry_out:
                yield leak

    samples = asyncio.run(soak(leaky, tmp_path.resolve(), rounds=4, size=30))
    assert growth(samples).keys() == SLACK.keys()

"""The service under load: runs a second, open streams, listings, and many runs at once.

Usage: python -m benchmarks.service [SETUP ...]    By default, every part.

The load, the scripted model, the service and its servers all share this machine. A run has five
model turns and four tool calls, and every write is durable.
"""

import asyncio
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from tests.conftest import Ergo
from tests.service.kit import TOKEN, Process, Server
from tests.slow.servers_kit import MySQL, Postgres, Temporal

from .scripted_model import SHORT_ANSWER_CHUNKS, answer

ANSWER = "".join(answer(SHORT_ANSWER_CHUNKS))
CLIENTS = 50
PROJECT = {
    "pyproject.toml": '[tool.ergo]\nroot = "."\ntools = "shop:TOOLS"\n',
    "agents/clerk.md": "---\ndescription: Looks things up.\ntools: lookup\n---\nLook things up.\n",
    "shop.py": '''import asyncio, os
from ergo_runtime import tool

@tool(tier="external")
async def lookup(query: str, delay_ms: int) -> str:
    """Look something up."""
    await asyncio.sleep(float(os.environ["LOOKUP_SECONDS"]))
    return "TOOL_RESULT".ljust(1024, ".")

TOOLS = [lookup]
''',
}


@contextmanager
def service(database="sqlite", temporal=False, tool_seconds=0, extra=()) -> Iterator:
    with ExitStack() as stack:
        ergo = Ergo(Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve())
        for name, text in PROJECT.items():
            (ergo.cwd / name).parent.mkdir(exist_ok=True)
            (ergo.cwd / name).write_text(text)
        script = Path(__file__).with_name("scripted_model.py")
        model = subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE)
        stack.callback(model.kill)
        ergo.env |= {"ERGO_MODEL": "openai-chat/turns-4", "LOOKUP_SECONDS": str(tool_seconds)}
        ergo.env["ERGO_BASE_URL"] = f"http://127.0.0.1:{int(model.stdout.readline())}/v1"
        shared = ["--trust", "--allow", "lookup", "--data", ergo.home / "data"]
        if engine := {"mysql": MySQL, "postgres": Postgres}.get(database):
            shared += ["--database", stack.enter_context(engine()).new_database()]
        if temporal:
            shared += ["--temporal", stack.enter_context(Temporal()).address]
        ours = [stack.enter_context(Server(ergo, *shared, "--rate-limit", 100_000, *extra))]
        if temporal:
            ours.append(stack.enter_context(Process(ergo, "worker", *shared)))
        pids = [each.process.pid for each in ours]
        yield SimpleNamespace(url=ours[0].url, pids=pids, file=ergo.home / "data/ergo.db")


def cpu_seconds(pids):
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(row[11]) + int(row[12]) for row in fields) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pids):
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(text.partition("VmHWM:")[2].split()[0]) for text in texts) / 1000


def client(running):
    return aiohttp.ClientSession(
        running.url,
        headers={"Authorization": f"Bearer {TOKEN}"},
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=600),
        raise_for_status=True,
    )


async def call(http, path, body=None):
    async with http.request("GET" if body is None else "POST", path, json=body) as reply:
        return await reply.json()


async def one_run(http, **fields):
    run = await call(http, "/v1/runs?wait=300", {"prompt": "Find it.", **fields})
    assert (run["status"], run["text"], run["spend"][0]["requests"]) == ("completed", ANSWER, 5), (
        run
    )
    return run


async def repeat(job, count, clients):
    """The seconds that each took, with `clients` of them under way at any time."""
    left, times = iter(range(count)), []

    async def keep_asking():
        for _ in left:
            began = time.perf_counter()
            await job()
            times.append(time.perf_counter() - began)

    await asyncio.gather(*(keep_asking() for _ in range(clients)))
    return times


async def throughput(name, count, **setup):
    with service(**setup) as running:
        async with client(running) as http:
            await repeat(lambda: one_run(http), 100, CLIENTS)
            alone = statistics.median(await repeat(lambda: one_run(http), 30, 1))
            began, cpu = time.perf_counter(), cpu_seconds(running.pids)
            times = await repeat(lambda: one_run(http), count, CLIENTS)
            rate, cpu = count / (time.perf_counter() - began), cpu_seconds(running.pids) - cpu
        cuts = statistics.quantiles(times, n=100)
        print(
            f"{name}: {rate:.0f} runs/s, p50 {cuts[49] * 1e3:.0f} ms, p99 {cuts[98] * 1e3:.0f} ms, "
            f"{cpu / count * 1e3:.1f} ms of CPU a run, {peak_megabytes(running.pids):.0f} MB; "
            f"alone {alone * 1e3:.0f} ms"
        )
        if running.file.exists():
            print(f"  {running.file.stat().st_size / (count + 130) / 1e3:.0f} KB stored a run")


async def streams(count=1000):
    """Each stream is on a session of its own, and then follows a run there to its result."""

    async def follow(reply):
        async for line in reply.content:
            if b'"type":"result"' in line:
                return reply.close()
        raise AssertionError("A stream ended without a result.")

    with service() as running:
        async with client(running) as http:
            keys = [(await call(http, "/v1/sessions", {}))["id"] for _ in range(count)]
            opened = [await http.get(f"/v1/sessions/{key}/events") for key in keys]
            following = asyncio.gather(*map(follow, opened))
            cpu = cpu_seconds(running.pids)
            await asyncio.sleep(5)
            idle = (cpu_seconds(running.pids) - cpu) / 5
            await repeat(lambda: one_run(http, sessionId=keys.pop()), count, CLIENTS)
            await following
        print(
            f"{count:,} streams: {peak_megabytes(running.pids):.0f} MB, {idle:.1%} of a core idle"
        )


def multiply(file, times):
    """Copy every session with its rows, under new ids. Gives the number of entries."""
    ids = {"sessions": ("id", "run_id"), "runs": ("id", "session_id"), "entries": ("session_id",)}
    with closing(sqlite3.connect(file, timeout=60)) as db, db:
        for table, renamed in ids.items():
            names = [row[1] for row in db.execute(f"pragma table_info({table})")]
            names = [name for name in names if name != "number"]
            values = [f"printf('%04x', n) || substr({n}, 5)" if n in renamed else n for n in names]
            db.execute(
                "with recursive copies(n) as (select 1 union select n + 1 from copies where n < ?) "
                f"insert or ignore into {table} ({', '.join(names)}) "
                f"select {', '.join(values)} from {table}, copies",
                [times - 1],
            )
        return db.execute("select count(*) from entries").fetchone()[0]


async def listing():
    with service() as running:
        async with client(running) as http:
            await repeat(lambda: one_run(http), 700, CLIENTS)
            run = await one_run(http)
            paths = ["runs", "runs?status=completed", "runs?status=failed", "sessions", "approvals"]
            paths += ["sessions?q=nothing", f"sessions/{run['sessionId']}/transcript"]
            for times in (2, 100):
                stored, took = multiply(running.file, times), []
                for path in paths:
                    seconds = await repeat(lambda p=path: call(http, f"/v1/{p}"), 21, 1)
                    name = path.replace(run["sessionId"], "ID")
                    took.append(f"{name} {statistics.median(seconds) * 1e3:.1f}")
                print(f"{stored:,} entries, ms: {', '.join(took)}")


async def crowd(count=10_000, tool_seconds=60):
    """All are under way at once, each waiting in a tool, as real runs wait for a model."""
    limits = ("--concurrency", count, "--max-queue", count * 4)
    with service(tool_seconds=tool_seconds, extra=limits) as running:
        async with client(running) as http:
            await call(http, "/v1/runs", {"prompt": "Warm up."})
            await asyncio.sleep(1)
            before = peak_megabytes(running.pids)
            await repeat(lambda: call(http, "/v1/runs", {"prompt": "Find it."}), count - 1, CLIENTS)
            while (await call(http, "/v1/runs?status=queued&limit=1"))["items"]:
                await asyncio.sleep(0.5)
            await asyncio.sleep(4)
            cpu = cpu_seconds(running.pids)
            await asyncio.sleep(6)
            idle, peak = (cpu_seconds(running.pids) - cpu) / 6, peak_megabytes(running.pids)
            assert not (await call(http, "/v1/runs?status=failed"))["items"]
        each = (peak - before) / count * 1e3
        print(f"{count:,} runs at once: {peak:.0f} MB, {each:.0f} KB each, {idle:.0%} of a core")


PARTS = {
    "sqlite": lambda: throughput("SQLite", 3000),
    "postgres": lambda: throughput("PostgreSQL", 2000, database="postgres"),
    "mysql": lambda: throughput("MySQL", 2000, database="mysql"),
    "temporal": lambda: throughput("MySQL and Temporal", 600, database="mysql", temporal=True),
    "streams": streams,
    "listing": listing,
    "crowd": crowd,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        asyncio.run(PARTS[part]())

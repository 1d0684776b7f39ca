"""The SDK's functions and the methods of `Runtime` and `Run`, on a model in the process."""

import asyncio
import itertools
import json
import os
import re
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import ergo_agent
import ergo_runtime
import ergo_service
from ergo_runtime import Decision, FileStore, MemoryStore, Options, Policy, Runtime
from ergo_runtime.testing import ScriptedModel, call

from .kit import World

ELSEWHERE = {"call": "cases.py", "load_cases": "cases.py"}
WRITE = call("write", path="../note.txt", content="Noted.")


def entries() -> set[str]:
    """From the Python reference, which is generated from the code."""
    page = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^##|\Z)", page, re.M | re.S))
    found = {name for name in sections if name.islower()}
    for kind in ("Runtime", "Run"):
        methods = re.findall(r"^- `(?:async )?([a-z]\w*)\(", sections[kind], re.M)
        found |= {f"{kind}.{name}" for name in methods}
    return found


def run(world: World) -> None:
    timed = partial(world.timed, time.process_time)

    def runtime(**given) -> Runtime:
        options = Options(max_agent_turns=9999)
        return Runtime(world.root, cwd=world.ergo.cwd, env={}, options=options, **given)

    async def main() -> None:
        await runtime(model=ScriptedModel([call("read", path="x"), "Imports."])).start("lead", "Go")
        await stored(world, timed, runtime(), "memory")
        await stored(world, timed, runtime(store=FileStore(world.folder / "logs")), "files")
        with timed("open_store"):
            opening = ergo_service.open_store(world.folder / "ergo.db")
            store = await opening.__aenter__()
        await stored(world, timed, runtime(store=store), "SQLite")
        await opening.__aexit__(None, None, None)
        await steering(world, timed, runtime(store=MemoryStore()))
        await patterns(world, timed, runtime)

    asyncio.run(main())
    blocking = runtime(model=ScriptedModel(["Done."] * 3))
    blocking.run_sync("lead", "Read the root.")
    with timed("Runtime.run_sync"):
        assert blocking.run_sync("lead", "Go.").text == "Done."
    with timed("Runtime.sync"):
        assert blocking.sync(lambda runtime: ergo_runtime.ask(runtime, "Go.")) == "Done."


async def stored(world, timed, runtime, store):
    async def start(case, script, agent="lead", **options):
        with timed("Runtime.start", f"{case}, in {store}", grows=True):
            result = await runtime.start(agent, "Go.", model=ScriptedModel(script), **options)
        assert result.text == "Done.", result
        return result.session_id

    reads = [call("read", path=f"files/{number}.txt") for number in range(world.turns)]
    tasks = [{"agent": "helper", "task": f"Part {number}."} for number in range(world.width)]
    wide = [call("subagent", tasks=tasks[at : at + 8]) for at in range(0, world.width, 8)]
    down = [call("subagent", agent=name, task="Go.") for name in ("middle", "helper")]
    await start("a wildcard", ["Done."], "chief")
    await start("wide delegation", {"lead": [wide, "Done."], "*": itertools.repeat("Done.")})
    await start("deep delegation", [*down, *reads, *["Done."] * 3])
    session = await start("many turns", [*reads, "Done."])
    await start("a long session", ["Done."], session=session)
    with timed("Runtime.aclose", f"in {store}"):
        await runtime.aclose()


async def steering(world, timed, runtime):
    """Each run first reads many files."""

    def begin(*steps, **options):
        reads = [call("read", path=f"files/{number}.txt") for number in range(world.turns)]
        return runtime.start("lead", "Go.", model=ScriptedModel([reads, *steps]), **options)

    paused = await begin(WRITE)
    with timed("Runtime.approvals", grows=True):
        assert await runtime.approvals(paused.session_id) == paused.approvals
    with timed("Runtime.send", grows=True):
        await runtime.send(paused.session_id, "Be brief.")
    decisions, model = {paused.approvals[0].id: Decision(False)}, ScriptedModel(["Done."])
    with timed("Runtime.resume", grows=True):
        assert (await runtime.resume(paused.session_id, decisions, model=model)).text == "Done."
    first, second = [await begin(WRITE, "Done.", policy=Policy("propose")) for _ in range(2)]
    with timed("Runtime.apply", grows=True):
        assert (await runtime.apply(first.proposals[0])).status == "completed"
    with timed("Runtime.drop", grows=True):
        await runtime.drop(second.proposals[0])
    with timed("Runtime.check"):
        runtime.check("lead", "Go.", model=model)

    async def held():
        reached, gate = asyncio.Event(), asyncio.Event()

        async def wait(_):
            reached.set()
            await gate.wait()
            return call("read", path="files/0.txt")

        run = begin(wait, "First.", "Done.")
        await reached.wait()
        return run, gate

    run, gate = await held()
    for name, argument in {"steer": "Brief.", "follow_up": "More.", "set_mode": "plan"}.items():
        with timed(f"Run.{name}"):
            await getattr(run, name)(argument)
    with timed("Run.value", grows=True):
        gate.set()
        assert await run.value() == "Done."
    for name, status in {"cancel": "cancelled", "suspend": "stopped"}.items():
        run, gate = await held()
        with timed(f"Run.{name}", grows=True):
            getattr(run, name)()
            gate.set()
            assert (result := await run).status == status, result


async def patterns(world, timed, runtime):
    rows = [{"id": number, "stock": 3} for number in range(500 * world.scale)]
    asked = runtime(model=ScriptedModel([json.dumps(rows)]))
    with timed("ask", grows=True):
        assert await ergo_runtime.ask(asked, rows, list[dict[str, int]]) == rows
    verdicts = [False] * (2 * world.scale - 1) + [True]
    critic = [
        json.dumps({"accepted": verdict, "objections": [] if verdict else [f"Mend part {number}."]})
        for number, verdict in enumerate(verdicts)
    ]
    drafts = (f"Draft {number}. {world.answer[:2000]}" for number in itertools.count())
    paired = runtime(model=ScriptedModel({"helper": drafts, "agent-0": critic}))
    with timed("pair", grows=True):
        await ergo_runtime.pair(
            paired, "Write.", writer="helper", critic="agent-0", rounds=len(verdicts)
        )
    names = [f"n{number}" for number in range(20 * world.scale)]
    nodes = {a: {"agent": "helper", "next": b} for a, b in itertools.pairwise([*names, "end"])}
    (file := world.folder / "chain.yaml").write_text(json.dumps({"nodes": nodes}))
    with timed("load_graph", grows=True):
        assert len(ergo_runtime.load_graph(file).nodes) == len(names)
    with timed("tool", grows=True):
        for _ in names:

            @ergo_runtime.tool
            def lookup(query: str, limit: int = 10) -> str:
                """Look something up."""
                return query

    with timed("Runtime.context_window"):
        runtime().context_window("anthropic/claude-sonnet-4-5")
    with patch.dict(os.environ, world.ergo.env, clear=True), timed("default_runtime", grows=True):
        ergo_agent.default_runtime(cwd=world.ergo.cwd, root=world.root).check("lead", "Go.")

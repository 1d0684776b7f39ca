"""Two ways to carry out a job: with a `Runtime` in this process, and through `ergo serve`."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager, suppress

import aiohttp

from ergo_runtime import Budget, Decision, FileStore, Options, Policy, Runtime
from ergo_runtime.integrations.mcp.config import ServerConfig

from ..conftest import Ergo
from ..service.kit import TOKEN, Server
from . import soak_tools
from .workload import ALLOWED, MCP_SERVER, write_project

MODEL = "openai-chat/m"


@asynccontextmanager
async def embedded(folder, url):
    write_project(project := folder / "project")

    async def carry_out(job):
        run = runtime.start("lead", job.prompt, budget=Budget(turns=job.kind.turns))
        if job.cancel_after:
            await asyncio.wait([run.task], timeout=job.cancel_after)
            run.cancel()
        if job.chance < 0.5:
            async for _ in run:
                if job.chance < 0.25:  # a reader that walks away
                    break
        result = await run
        if result.status == "paused":
            answers = {asked.id: Decision(job.chance < 0.7) for asked in result.approvals}
            result = await runtime.resume(result.session_id, answers)
        elif job.kind.turns:
            assert result.status == "stopped", result
            result = await runtime.resume(result.session_id, budget=Budget(turns=9))
        job.check(result.status, result.error)

    async with Runtime(
        project,
        cwd=project,
        model=MODEL,
        base_url=url,
        env={"PATH": "/usr/bin:/bin"},
        tools=soak_tools.TOOLS,
        mcp_servers={"s": ServerConfig(**MCP_SERVER)},
        policy=Policy(allow=ALLOWED),
        options=Options(max_retry_wait=0.01),
        store=FileStore(folder / "sessions"),
        checkpoints=folder / "checkpoints",
    ) as runtime:
        yield carry_out


@asynccontextmanager
async def served(folder, url):
    write_project((ergo := Ergo(folder)).cwd)
    shutil.copy(soak_tools.__file__, ergo.cwd)
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\nroot = "."\ntools = "soak_tools:TOOLS"')
    ergo.config.mkdir(parents=True)
    (ergo.config / "mcp.json").write_text(json.dumps({"mcpServers": {"s": MCP_SERVER}}))
    arguments = ["--trust", "-a", "lead", "-m", MODEL, "--base-url", url, "--rate-limit", 0]
    arguments += ["--share-workspace", *(f"--allow={rule}" for rule in ALLOWED)]

    async def ask(method, path, body=None):
        async with client.request(method, f"/v1{path}", json=body) as reply:
            assert reply.status < 300, await reply.text()
            return await reply.json()

    async def abandon(path, seconds):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), client.get(f"/v1{path}") as reply:
                assert reply.status == 200, await reply.text()
                await reply.content.readany()
                reply.close()

    async def carry_out(job):
        budget = {"turns": job.kind.turns} if job.kind.turns else {}
        run = await ask("POST", "/runs", {"prompt": job.prompt, "budget": budget})
        path = f"/runs/{run['id']}"
        if job.chance < 0.45:
            paths = (f"{path}/events", f"/sessions/{run['sessionId']}/events", f"{path}?wait=50")
            await abandon(paths[int(job.chance / 0.15)], job.chance)
        if job.cancel_after:
            await asyncio.sleep(job.cancel_after)
            await ask("POST", f"{path}/cancel")
        run = await at_rest(path)
        if run["status"] == "paused":
            answer = "approve" if job.chance < 0.7 else "deny"
            await ask("POST", f"/approvals/{run['approvals'][0]['id']}/{answer}")
            run = await at_rest(path)
        elif job.kind.turns:
            assert run["status"] == "stopped", run
            await ask("POST", f"{path}/resume", {"budget": {"turns": 9}})
            run = await at_rest(path)
        job.check(run["status"], run.get("error"))

    async def at_rest(path):
        while (run := await ask("GET", f"{path}?wait=50"))["status"] in ("queued", "running"):
            pass
        return run

    with Server(ergo, *arguments) as server:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        async with aiohttp.ClientSession(server.url, headers=headers) as client:
            yield carry_out
        lines = server.log.splitlines(keepends=True)  # so that a failure shows only what matters
        server.log_file.write_text("".join(line for line in lines if '"level":"info"' not in line))


DRIVERS = {"embedded": embedded, "served": served}

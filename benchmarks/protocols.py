"""CPU a turn and a chunk for each wire protocol, on the streams that the tests use.

Usage, in a checkout with the `dev` extra: python -m benchmarks.protocols [--repeat 7]
"""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from ergo_runtime import Options, Runtime, tool
from ergo_runtime.events import TextDelta
from ergo_runtime.providers.config import ModelConfig
from tests.core.cloud_streams import CONVERSE, GEMINI, PI
from tests.core.kit import write_agent
from tests.core.model_server import CHAT, MESSAGES, ModelServer
from tests.core.openai_streams import MISTRAL, RESPONSES

WIRES = {
    "openai-completions": CHAT,
    "openai-responses": RESPONSES,
    "anthropic-messages": MESSAGES,
    "google-generative-ai": GEMINI,
    "bedrock-converse-stream": CONVERSE,
    "mistral-conversations": MISTRAL,
    "pi-messages": PI,
}
TURNS, CHUNKS = 200, 20_000


@tool(tier="read_only")
async def lookup(query: str) -> str:
    """Look something up."""
    return f"{len(query)} ".ljust(1024, "x")


def asks(wire, query: str, piece: int, number: int = 0):
    arguments = json.dumps({"query": query})
    pieces = [arguments[at : at + piece] for at in range(0, len(arguments), piece)]
    return wire.reply(*wire.call("lookup", *pieces, id=f"call{number:05}"))


def scenarios(wire):
    """For each column: the replies, the answer that they end in, and the scale of its figure."""
    turns = [asks(wire, f"item number {n}", 8, n) for n in range(TURNS)]
    burst = wire.reply(*wire.text(*[" word"] * CHUNKS))
    return {
        "µs a turn": ([*turns, wire.says("ok")], "ok", 1e6 / (TURNS + 1)),
        "µs a chunk": ([burst], " word" * CHUNKS, 1e6 / CHUNKS),
        "ms, 100 KB argument": ([asks(wire, "x" * 10**5, 64), wire.says("ok")], "ok", 1e3),
        "ms, 1 MB argument": ([asks(wire, "x" * 10**6, 64), wire.says("ok")], "ok", 1e3),
    }


async def cpu_seconds(root: Path, api: str, url: str, expected: str) -> float:
    provider = {"api": api, "baseUrl": url, "apiKey": "unused", "models": [{"id": "m"}]}
    (root / "models.json").write_text(json.dumps({"providers": {"bench": provider}}))
    settings = {"models": ModelConfig.read(root / "models.json"), "env": {}, "tools": [lookup]}
    async with Runtime(
        root, model="bench/m", options=Options(max_agent_turns=999), **settings
    ) as runtime:
        await runtime.start("agent", "Warm up.")
        start, run = time.process_time(), runtime.start("agent", "Go.")
        text = "".join([event.text async for event in run if isinstance(event, TextDelta)])
        seconds = time.process_time() - start
        if text != expected:
            raise SystemExit(f"{api}: {(await run).error or 'wrong text'}")
        return seconds


def sample(root: Path, api: str, answers: list, expected: str) -> float:
    server = ModelServer()
    server.answers[:] = [WIRES[api].says(), *answers]
    process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    process.start()
    try:
        return asyncio.run(cpu_seconds(root, api, server.url, expected))
    finally:
        process.kill()
        process.join()
        server.server_close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=7)
    repeat = parser.parse_args().repeat
    plans = {api: scenarios(wire) for api, wire in WIRES.items()}
    columns = list(plans["openai-completions"])
    figures = {(api, column): [] for api in WIRES for column in columns}
    with tempfile.TemporaryDirectory() as folder:
        write_agent(Path(folder), "agent", role="meta", tools="lookup")
        for round_ in range(repeat):
            for column in columns if round_ < 3 else columns[:2]:
                for api, plan in plans.items():
                    answers, expected, scale = plan[column]
                    figures[api, column].append(
                        sample(Path(folder), api, answers, expected) * scale
                    )
    print(f"| Protocol | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 1) + "|")
    for api in WIRES:
        ours, chats = (
            [statistics.median(figures[a, c]) for c in columns] for a in (api, "openai-completions")
        )
        cells = [f"{a:.3g} ({a / b:.2f}x)" for a, b in zip(ours[:2], chats, strict=False)]
        print("|", " | ".join([api, *cells, *(f"{figure:.1f}" for figure in ours[2:])]), "|")


if __name__ == "__main__":
    main()

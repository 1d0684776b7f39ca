"""CPU for one step of a graph, beside LangGraph. Usage: graph_steps.py ENVS

Ergo is the one that this Python imports. Each runs a chain of nodes, built beforehand, that give a
model a system prompt and the last answer. The model is the scripted one over loopback, or an object
in the process: for LangGraph, LangChain's fake chat model. Ergo always streams its replies.
LangGraph is left to its defaults, which don't, and is measured once more with streaming.
"""

import asyncio
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TypedDict

from scripted_model import SHORT_ANSWER_CHUNKS, answer

STEPS, TIMED_STEPS, ROUNDS = 100, 500, 3
INSTRUCTIONS, ANSWER = "Go on from the text.", "".join(answer(SHORT_ANSWER_CHUNKS))


async def measure(run, steps):
    """`run` gives its last answer, and the number of model replies that it had."""
    await run()
    await asyncio.sleep(0.5)  # for what loads in the background
    start = time.process_time()
    ends = [await run() for _ in range(max(TIMED_STEPS // steps, 1))]
    seconds = time.process_time() - start
    if set(ends) != {(ANSWER, steps)}:
        sys.exit(f"A wrong result: {ends[0]}")
    print(seconds / len(ends) / steps * 1e6)


async def ergo(url, folder, steps):
    from ergo_runtime import AssistantMessage, FileStore, Graph, Node, Profile, Runtime, Text, Usage

    class Model:
        async def reply(self, request, deltas):
            return AssistantMessage([Text(ANSWER)], model="own/model", usage=Usage(100, 10))

    worker = Profile(name="worker", instructions=INSTRUCTIONS)
    names = [f"n{n}" for n in range(steps)]
    graph = Graph([Node(a, worker, next=b) for a, b in itertools.pairwise([*names, "end"])])
    served = {"model": "openai-chat/hello", "base_url": url, "api_key": "unused"}
    store = FileStore(folder) if folder else None
    async with Runtime(store=store, **(served if url else {"model": Model()})) as runtime:

        async def run():
            result = await runtime.start(graph, "Begin.")
            return result.text, result.usage.output // 10

        await measure(run, steps)


async def langgraph(url, folder, steps, **model_options):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import HumanMessage, SystemMessage
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        text: str
        replies: int

    if url:
        model = ChatOpenAI(model="hello", base_url=url, api_key="unused", **model_options)
    else:
        model = GenericFakeChatModel(messages=itertools.repeat(ANSWER))

    async def node(state):
        reply = await model.ainvoke([SystemMessage(INSTRUCTIONS), HumanMessage(state["text"])])
        return {"text": reply.content, "replies": state["replies"] + 1}

    builder, names = StateGraph(State), [f"n{n}" for n in range(steps)]
    for name in names:
        builder.add_node(name, node)
    for edge in itertools.pairwise([START, *names, END]):
        builder.add_edge(*edge)
    async with AsyncExitStack() as stack:
        saver = AsyncSqliteSaver.from_conn_string(f"{folder}/db") if folder else InMemorySaver()
        graph = builder.compile(await stack.enter_async_context(saver))

        async def run():
            config = {"thread_id": os.urandom(8).hex(), "recursion_limit": steps + 2}
            state = await graph.ainvoke({"text": "Begin.", "replies": 0}, config)
            return state["text"], state["replies"]

        await measure(run, steps)


DRIVERS = {"ergo": ergo, "langgraph": langgraph, "streaming": partial(langgraph, streaming=True)}


def compare(envs):
    from run import OFFLINE, scripted_model

    def sample(driver, url, on_disk, steps):
        python = sys.executable if driver == "ergo" else envs / "langgraph/bin/python"
        with tempfile.TemporaryDirectory() as home:
            env = {**OFFLINE, "LANGSMITH_TRACING": "false", "HOME": home}
            argv = [python, __file__, driver, url, home if on_disk else "", str(steps)]
            return float(subprocess.check_output(argv, env=env))

    # LangGraph's cost of a step grows with the graph, so a short one is measured too.
    cases = [("ergo", 10), ("langgraph", 10), ("ergo", STEPS), ("langgraph", STEPS)]
    cases += [("streaming", STEPS), ("ergo", 10 * STEPS)]
    print("| Model | Store |", *(f"{name}, {steps} nodes: µs a step |" for name, steps in cases))
    print("| --- " * (2 + len(cases)) + "|")
    with scripted_model() as served:
        for url, on_disk in itertools.product(("", served), (False, True)):
            rounds = [[sample(d, url, on_disk, n) for d, n in cases] for _ in range(ROUNDS)]
            medians = [statistics.median(taken) for taken in zip(*rounds, strict=True)]
            cells = [f"{median:,.0f}" for median in medians]
            for place, ours in ((1, 0), (3, 2), (4, 2)):
                cells[place] += f" ({medians[place] / medians[ours]:.1f}x)"
            row = ["HTTP" if url else "In process", "File" if on_disk else "Memory", *cells]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 5:
        asyncio.run(DRIVERS[sys.argv[1]](sys.argv[2], sys.argv[3], int(sys.argv[4])))
    elif len(sys.argv) == 2:
        compare(Path(sys.argv[1]).absolute())
    else:
        sys.exit(__doc__)

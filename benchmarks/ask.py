"""CPU for one typed call: `ask`, and Pydantic AI's `Agent.run`. Usage: ask.py ENVS

Ergo is the one that this Python imports. Both get the same ticket from the scripted model over
loopback, one call after another. Ergo streams its replies; Pydantic AI is left to its defaults.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from scripted_model import TICKET

CALLS, ROUNDS = 500, 5
INSTRUCTIONS, DATA = "Sort the ticket.", "I was charged twice for order 7."


@dataclass
class Triage:
    team: Literal["billing", "support"]
    urgent: bool
    summary: str
    tags: list[str]


async def measure(call):
    for _ in range(20):
        await call()
    await asyncio.sleep(0.5)  # for what loads in the background
    start = time.process_time()
    answers = [await call() for _ in range(CALLS)]
    seconds = time.process_time() - start
    if any(asdict(answer) != TICKET for answer in answers):
        sys.exit("A wrong answer.")
    print(seconds / CALLS * 1e3)


async def ergo(url):
    from ergo_runtime import Runtime, ask

    async with Runtime(model="openai-chat/ticket", base_url=url, api_key="unused") as runtime:
        await measure(lambda: ask(runtime, DATA, Triage, instructions=INSTRUCTIONS))


async def pydantic_ai(url, native=False):
    from pydantic_ai import Agent, NativeOutput
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles import ModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=url, api_key="unused")
    profile = ModelProfile(supports_json_schema_output=True) if native else None
    agent = Agent(
        OpenAIChatModel("ticket", provider=provider, profile=profile),
        instructions=INSTRUCTIONS,
        output_type=NativeOutput(Triage) if native else Triage,
    )

    async def call():
        return (await agent.run(DATA)).output

    await measure(call)


DRIVERS = {
    "Ergo": ergo,
    "Pydantic AI": pydantic_ai,
    "Pydantic AI, native output": lambda url: pydantic_ai(url, native=True),
}


def compare(envs):
    from run import OFFLINE, scripted_model

    samples = {name: [] for name in DRIVERS}
    with scripted_model() as url, tempfile.TemporaryDirectory() as home:
        env = {**OFFLINE, "PATH": os.environ["PATH"], "HOME": home}
        for _ in range(ROUNDS):
            for name, taken in samples.items():
                python = sys.executable if name == "Ergo" else envs / "pydantic-ai/bin/python"
                argv = [python, __file__, name, url]
                taken.append(float(subprocess.check_output(argv, env=env)))
    medians = {name: statistics.median(taken) for name, taken in samples.items()}
    print("| Typed call | CPU ms | Against Ergo |\n| --- | --- | --- |")
    for name, median in medians.items():
        print(f"| {name} | {median:.2f} | {median / medians['Ergo']:.1f}x |")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        asyncio.run(DRIVERS[sys.argv[1]](sys.argv[2]))
    elif len(sys.argv) == 2:
        compare(Path(sys.argv[1]).absolute())
    else:
        sys.exit(__doc__)

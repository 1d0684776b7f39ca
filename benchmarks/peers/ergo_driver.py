"""Ergo, on its in-memory store."""

import asyncio
import tempfile
from pathlib import Path

from contract import API_KEY, BASE_URL, MAX_TURNS, PROMPT, SYSTEM, Run, lookup, measure

from ergo_runtime import MemoryStore, Options, Runtime, tool
from ergo_runtime.events import TextDelta

PROFILE = f"---\nname: assistant\ndescription: Helps.\nrole: meta\ntools: lookup\n---\n{SYSTEM}\n"


async def main(store=None) -> None:
    with tempfile.TemporaryDirectory() as root:
        Path(root, "agents").mkdir()
        Path(root, "agents", "assistant.md").write_text(PROFILE)
        async with Runtime(
            root,
            tools=[tool(tier="read_only")(lookup)],
            base_url=BASE_URL,
            api_key=API_KEY,
            store=store or MemoryStore(),
            options=Options(max_agent_turns=MAX_TURNS),
        ) as runtime:

            def build(model: str) -> Run:
                async def run() -> str:
                    events = runtime.start("assistant", PROMPT, model=f"openai-chat/{model}")
                    return "".join([e.text async for e in events if isinstance(e, TextDelta)])

                return run

            await measure(build)


if __name__ == "__main__":
    asyncio.run(main())

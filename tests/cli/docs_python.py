"""Runs one page's Python blocks, which come as JSON on stdin. It is a process of its own."""

import ast
import asyncio
import inspect
import io
import json
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from ergo_runtime import Policy, Profile, Runtime
from ergo_runtime.testing import ScriptedModel, call


def refuse_the_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("A block in the docs may not reach the network.")


async def a_conversation():
    """What a fragment may take for granted: a long session, whose last run wrote a file."""
    write = call("write", path="made.txt", content="Made.")
    model = ScriptedModel(["Words. " * 3000] * 4 + [write] + ["Done."] * 20)
    agent = Profile(name="helper", instructions="Help.", tools=("write",))
    runtime = Runtime(model=model, policy=Policy("acceptEdits"), checkpoints=Path.home() / "undo")
    session_id = None
    for _ in range(5):
        result = await runtime.start(agent, "Go on.", session=session_id)
        session_id = result.session_id
    return {"runtime": runtime, "store": runtime.store, "session_id": session_id, "result": result}


async def run_fragment(code, names):
    names |= await a_conversation()
    await eval(code, names)


def run(page, line, text):
    if '"resources"' in text and "mkdir" not in text:
        Path("resources/agents").mkdir(parents=True, exist_ok=True)
    module = sys.modules["block"] = ModuleType("block")  # where annotations are looked up
    code = compile("\n" * line + text, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    with redirect_stdout(io.StringIO()) as printed:
        if code.co_flags & inspect.CO_COROUTINE:
            asyncio.run(run_fragment(code, vars(module)))
        else:
            exec(code, vars(module))
    if promised := re.findall(r"# prints: (.*)", text):
        assert printed.getvalue().splitlines() == promised, f"{page}:{line}: {printed.getvalue()}"


if __name__ == "__main__":
    sys.addaudithook(refuse_the_network)
    for block in json.load(sys.stdin):
        run(*block)

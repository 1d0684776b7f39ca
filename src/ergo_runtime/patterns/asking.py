"""One call, one validated value."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload
from zlib import crc32

from ..engine.starting import StartOptions
from ..errors import InputError, RunPaused
from ..resources.profile import Profile
from ..runtime import Runtime
from ..sessions.store import MemoryStore
from ..text import json_text

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class AskOptions(StartOptions, total=False):
    instructions: str
    agent: str | Profile


@overload
async def ask(runtime: Runtime, data: object, **options: Unpack[AskOptions]) -> str: ...
@overload
async def ask(
    runtime: Runtime, data: object, output: "TypeForm[T]", **options: Unpack[AskOptions]
) -> T: ...
@overload
async def ask(
    runtime: Runtime, data: object, output: Any, **options: Unpack[AskOptions]
) -> Any: ...
async def ask(runtime: Runtime, data: object, output: Any = str, **options: Any) -> Any:
    """What `agent`, or a model with `instructions` and no tools, makes of the data.

    The instructions are the system prompt, and stay the same from call to call, so that a
    provider can cache them. Data that isn't text is sent as JSON. With `T | None` as the output,
    the model may say that there is nothing to act on. Raises `RunFailed` for want of an answer.
    """
    agent, instructions = options.pop("agent", None), options.pop("instructions", None)
    if agent and instructions:
        raise InputError("An agent has its own instructions.", "Give one or the other.")
    text = data if isinstance(data, str) else json_text(data)
    agent = agent or _instructed(instructions or "")
    options = {"literal": True, "aside": True, "cache_key": _cache_key(agent), **options}
    run = runtime.start(agent, text, output=output, **options)
    # Nobody is told this session's id, so in memory it would only pile up.
    passing = isinstance(runtime.store, MemoryStore) and not options.get("session")
    try:
        return await run.value()
    except RunPaused:
        passing = False
        raise
    finally:
        if passing:
            with suppress(InputError):  # it never began
                await runtime.store.delete(run.session_id)


def _cache_key(agent: str | Profile) -> str:
    """As a session of its own, each call would be sent to another of the provider's caches."""
    stable = agent if isinstance(agent, str) else agent.instructions
    return f"ask-{crc32(stable.encode(errors='replace')):08x}"


@lru_cache(maxsize=256)
def _instructed(instructions: str) -> Profile:
    return Profile(name="ask", instructions=instructions, harness="{{APPEND_SYSTEM_PROMPT}}")

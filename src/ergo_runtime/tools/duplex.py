"""A child that is spoken to in lines, as MCP servers and ACP agents are."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack

from .processes import Child, running


async def start_duplex(
    stack: AsyncExitStack, argv: Sequence[str], cwd: str, env: Mapping[str, str]
) -> tuple[Child, asyncio.WriteTransport]:
    """With its standard input. Its whole tree ends with `stack`, or when this process is killed."""
    leftovers = await stack.enter_async_context(AsyncExitStack())
    theirs, ours = os.pipe()
    file = stack.enter_context(os.fdopen(ours, "wb", buffering=0))
    try:
        process = running(argv, cwd, env, feed=theirs, outlive_until=leftovers)
        child = await stack.enter_async_context(process)
    finally:
        os.close(theirs)
    writer, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, file)
    return child, writer


async def lines_of(child: Child, most: int, too_long: Exception) -> AsyncIterator[bytes]:
    parts: list[bytes] = []
    size = 0
    async for chunk in child.chunks():
        *ends, rest = chunk.split(b"\n")
        if size + len(ends[0] if ends else rest) > most:
            raise too_long
        for end in ends:
            yield b"".join([*parts, end])
            parts, size = [], 0
        parts.append(rest)
        size += len(rest)
    if size:
        yield b"".join(parts)

"""Standard input and output as the channel of a protocol, for the MCP and ACP servers.

The SDKs' own readers have no limit on a line. These calls block, so they are for a thread: then
a pipe, a socket, a terminal and a plain file all work alike.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

_EDGE = 400


class Overlong:
    """A line that is over the limit. To read on, `skip` it first."""

    def __init__(self, start: bytes, source: BinaryIO) -> None:
        self.head, self._tail, self._source = start[:_EDGE], start[-_EDGE:], source

    def skip(self) -> bytes:
        """Gives its last bytes."""
        while not self._tail.endswith(b"\n") and (more := self._source.readline(1 << 20)):
            self._tail = (self._tail + more)[-_EDGE:]
        return self._tail


class Channel(NamedTuple):
    source: int
    sink: int

    def lines(self, limit: int) -> Iterator[bytes | Overlong]:
        """Until the input ends or fails. Blank ones are left out."""
        with suppress(OSError), open(self.source, "rb", 1 << 16, closefd=False) as file:
            while line := file.readline(limit + 1):
                if len(line) > limit and not line.endswith(b"\n"):
                    yield Overlong(line, file)
                elif not line.isspace():
                    yield line

    def write(self, data: bytes) -> None:
        write_all(self.sink, data)


def take_stdio() -> Channel:
    """From now on a tool or a child reads nothing, and what it prints goes to stderr."""
    sys.stdout.flush()
    channel = Channel(os.dup(0), os.dup(1))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return channel


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]

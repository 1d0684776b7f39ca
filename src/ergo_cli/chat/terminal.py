"""The chat's hold on the terminal: it alone writes there, a whole frame at a time."""

import io
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO, cast

from prompt_toolkit.output.vt100 import Vt100_Output

from ergo_agent.stdio import write_all


class Terminal(io.TextIOBase):
    """Once the terminal is gone, output is dropped, so that the run can still be closed."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._frame: list[str] | None = None
        # With no reports of the cursor's place, the layout takes only the lines that it needs.
        self.output = Vt100_Output.from_pty(cast(TextIO, self), os.environ.get("TERM"))
        self.output.enable_cpr = False

    def fileno(self) -> int:
        return 1

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        if self._frame is not None:
            self._frame.append(text)
            return len(text)
        with suppress(OSError):
            write_all(1, text.encode(errors="replace"))
        return len(text)

    @contextmanager
    def frame(self) -> Iterator[None]:
        """One synchronised write, which doesn't flicker. Bracketed paste stays on throughout."""
        parts: list[str] = []
        self._frame = parts
        try:
            yield
        finally:
            self._frame = None
            text = "".join(parts).replace("\x1b[?2004l", "")
            self.write(f"\x1b[?2026h{text}\x1b[?2026l")


class Strays(io.TextIOBase):
    """What tools and libraries print, from any thread, kept to be shown as text."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._parts: deque[str] = deque(maxlen=10_000)

    def write(self, text: str) -> int:
        self._parts.append(text)
        return len(text)

    def take(self) -> str:
        return "".join([self._parts.popleft() for _ in range(len(self._parts))]).rstrip("\n")

    @contextmanager
    def caught(self) -> Iterator[None]:
        with redirect_stdout(cast(TextIO, self)), redirect_stderr(cast(TextIO, self)):
            yield

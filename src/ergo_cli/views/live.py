"""For a terminal: the scene of one run, redrawn as it goes."""

import asyncio
from collections.abc import Iterable
from typing import BinaryIO, TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.segment import SegmentLines

from ergo_agent.views import wording
from ergo_agent.views.literal import Row
from ergo_runtime import events

from .asking import decide
from .line_dialog import LineDialog
from .plain import Answers
from .scene import Scene

FRAME_SECONDS = 0.08


def console_on(terminal: TextIO) -> Console:
    return Console(file=terminal, highlight=False, markup=False, emoji=False)


class LiveView(LineDialog):
    """With a `pipe`, the terminal shows only progress and the pipe gets the answers."""

    def __init__(self, terminal: TextIO, pipe: BinaryIO | None, *, typed: bool = False) -> None:
        self._console = console_on(terminal)
        self._answers = Answers(pipe, typed=typed) if pipe else None
        self._scene = Scene(self._console, speaks=not pipe)
        self._live: Live | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._frame()

    def show(self, event: events.Event) -> None:
        self._scene.show(event)
        if isinstance(event, events.Result):
            if lines := wording.spend_lines(event):
                self._scene.say("\n".join(lines) + f" · session {event.session_id}", "dim")
            self.close()
        if self._answers:
            self._answers.show(event)

    async def ask(self, approval: events.Approval) -> events.Decision | None:
        self._scene.asking(approval)
        self.close()
        try:
            return await decide(approval, self)
        finally:
            self._frame()

    def put(self, rows: Iterable[Row]) -> None:
        self._console.print(self._scene.drawn(rows), crop=False)

    def size(self) -> tuple[int, int]:
        return self._console.size

    def close(self) -> None:
        """Take the live area down. Nothing more is drawn until `_frame` is called."""
        if self._timer:
            self._timer.cancel()
        if self._live:
            self._live.update("")
            self._live.stop()
        self._live = self._timer = None
        self._print_finished()

    def _frame(self) -> None:
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        lines = self._scene.changing(max(1, self._console.height - 3))
        self._live.update(SegmentLines(lines, new_lines=True))
        self._print_finished()
        self._live.refresh()
        self._timer = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._frame)

    def _print_finished(self) -> None:
        if finished := self._scene.take_finished():
            self._console.print(Group(*finished))

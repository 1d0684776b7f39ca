"""The bottom of the terminal: what still changes, the editor and the status line.

Finished lines are printed above it once, and are from then on the terminal's own scrollback.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, TextIO, cast

from prompt_toolkit import ANSI, Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import AnyFormattedText
from prompt_toolkit.history import History
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import Group, RenderableType
from rich.segment import SegmentLines

from ergo_agent.views.literal import Row
from ergo_agent.views.wording import one_line

from ..views.live import FRAME_SECONDS, console_on
from ..views.scene import Scene
from .keys import bindings
from .terminal import Strays, Terminal

_EDITOR_LINES = 10
_TYPING_SECONDS = 0.7
_PASTING_SECONDS = 0.1
_HINT_SECONDS = 2
_STYLE = {
    "mark": "bold ansicyan",
    "question": "bold",
    "quiet": "ansibrightblack",
    "alert": "ansiyellow",
    "completion-menu": "bg:default default",
    "completion-menu.completion.current": "bg:default ansicyan bold noreverse",
    "completion-menu.meta.completion": "bg:default ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default ansicyan",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


class Listener(Protocol):
    @property
    def busy(self) -> bool: ...

    def submit(self, text: str, *, follow_up: bool) -> None: ...

    def interrupt(self) -> None: ...

    def quit(self) -> None: ...

    def waiting_lines(self) -> list[str]: ...

    def status(self, columns: int) -> AnyFormattedText: ...


class Screen:
    def __init__(self, listener: Listener, completer: Completer, history: History) -> None:
        self.listener, self._terminal, self.strays = listener, Terminal(), Strays()
        self._console = console_on(cast(TextIO, self._terminal))
        self.scene = Scene(self._console)
        self.editor = Buffer(
            completer=completer,
            history=history,
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=self._note_edit,
        )
        self.answer = Buffer(multiline=False)
        self._in_dialog, self._prompt = False, ""
        self._answered: asyncio.Future[str | None] | None = None
        self._edited = self._pressed = 0.0
        self._hint = ("", 0.0)
        self._changing = ANSI("")
        self._app: Application[None] = Application(
            self._layout(),
            Style.from_dict(_STYLE),
            key_bindings=bindings(self),
            output=self._terminal.output,
            erase_when_done=True,
        )
        self._app.ttimeoutlen = self._app.timeoutlen = 0.05  # Esc acts at once
        self._app.key_processor.before_key_press += self._note_key

    async def run(self) -> None:
        """Until `close`, or until the terminal is gone."""

        def begin() -> None:
            self._app.create_background_task(self._animate())

        with suppress(EOFError):
            await self._app.run_async(begin, set_exception_handler=False, handle_sigint=False)

    def close(self) -> None:
        if self._app.future and not self._app.future.done():
            self._app.exit()

    def flush(self) -> None:
        if stray := self.strays.take():
            self.scene.say(stray, "dim")
        self._print(self.scene.take_finished())

    @property
    def focused_text(self) -> str:
        return self._app.current_buffer.text

    def take_draft(self) -> str:
        text = self.editor.text
        self.editor.reset(append_to_history=True)
        self._edited = 0.0
        return text

    def give_back(self, *texts: str) -> None:
        """Put messages in the editor again, ahead of what is there."""
        if texts:
            self.editor.document = Document("\n".join(filter(None, [*texts, self.editor.text])))

    def confirmed(self, hint: str) -> bool:
        """Shows the hint, and says whether it was showing already."""
        again, self._hint = self._shown_hint() == hint, (hint, time.monotonic())
        return again

    @contextmanager
    def dialog(self) -> Iterator["Screen"]:
        """Meanwhile nothing else is drawn, so no agent's text can come between us and the user."""
        self.flush()
        self._in_dialog, self._changing = True, ANSI("")
        try:
            yield self
        finally:
            self._in_dialog, self._prompt, self._answered = False, "", None
            self._app.layout.focus(self.editor)

    def size(self) -> tuple[int, int]:
        size = self._terminal.output.get_size()
        return size.columns, size.rows

    def put(self, rows: Iterable[Row]) -> None:
        self._print([self.scene.drawn(rows)])

    async def read(self, prompt: str) -> str | None:
        # Keys go on to the message until the user pauses: they were not meant as an answer.
        await asyncio.sleep(_PASTING_SECONDS)
        while time.monotonic() < max(
            self._edited + _TYPING_SECONDS, self._pressed + _PASTING_SECONDS
        ):
            await asyncio.sleep(_PASTING_SECONDS / 2)
        self.answer.reset()
        self.editor.complete_state = None
        self._prompt, self._answered = prompt, asyncio.get_running_loop().create_future()
        self._app.layout.focus(self.answer)
        self._app.invalidate()
        return await self._answered

    def give_answer(self, line: str | None) -> None:
        if self._answered and not self._answered.done():
            self._answered.set_result(line)
            prompt, self._prompt = self._prompt, ""
            self.answer.reset()
            self.put([Row("", prompt + one_line(line or "", 2000), "dim", prose=True)])

    async def _animate(self) -> None:
        shown: object = None
        while True:
            if not self._in_dialog and not self._app._running_in_terminal:
                room = max(1, self.size()[1] - self._lines_below() - 1)
                lines = self.scene.changing(room)
                self._changing = ANSI(self._ansi(SegmentLines(lines, new_lines=True))[:-1])
                self.flush()
            now = (self._changing.value, self.listener.waiting_lines(), self._status())
            if now != shown:
                shown = now
                self._app.invalidate()
            await asyncio.sleep(FRAME_SECONDS)

    def _print(self, finished: list[RenderableType]) -> None:
        app = self._app
        if finished and (not app.is_running or app.is_done or app._running_in_terminal):
            self._console.print(Group(*finished))
        elif finished:
            with self._terminal.frame(), set_app(app):
                app.renderer.erase()
                self._console.print(Group(*finished))
                app.render_counter += 1  # or the controls would draw what they have cached
                app.renderer.render(app, app.layout)

    def _ansi(self, renderable: RenderableType) -> str:
        with self._console.capture() as captured:
            self._console.print(renderable)
        return captured.get()

    def _lines_below(self) -> int:
        menu = 8 if self.editor.complete_state else 0
        editor = min(_EDITOR_LINES, self.editor.document.line_count)
        return editor + menu + len(self.listener.waiting_lines()) + 3

    def _shown_hint(self) -> str:
        return self._hint[0] if time.monotonic() - self._hint[1] < _HINT_SECONDS else ""

    def _status(self) -> AnyFormattedText:
        typing = self._in_dialog and time.monotonic() < self._edited + _TYPING_SECONDS
        hint = "The question comes when you stop typing." if typing else self._shown_hint()
        return [("class:alert", f"  {hint}")] if hint else self.listener.status(self.size()[0])

    def _note_edit(self, _: object) -> None:
        self._edited = time.monotonic() if self.editor.text else 0.0

    def _note_key(self, _: object) -> None:
        self._pressed = time.monotonic()

    def _layout(self) -> Layout:
        search = SearchToolbar(ignore_case=True)
        editor = Window(
            BufferControl(self.editor, search_buffer_control=search.control, preview_search=True),
            height=Dimension(max=_EDITOR_LINES),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wrap: [("class:mark", "  " if line or wrap else "> ")],
        )
        prompt = BeforeInput(lambda: self._prompt, "class:question")
        answer = Window(
            BufferControl(self.answer, [prompt]), dont_extend_height=True, wrap_lines=True
        )

        def waiting() -> AnyFormattedText:
            return [("class:quiet", "\n".join(self.listener.waiting_lines()))]

        def crowded() -> bool:
            return bool(self._changing.value) or not self.scene.spaced

        def text(source: AnyFormattedText) -> Window:
            return Window(FormattedTextControl(source), dont_extend_height=True)

        answering = has_focus(self.answer)
        parts: list[AnyContainer] = [
            ConditionalContainer(
                text(lambda: self._changing), Condition(lambda: bool(self._changing.value))
            ),
            ConditionalContainer(
                text(waiting), Condition(lambda: bool(self.listener.waiting_lines())) & ~answering
            ),
            ConditionalContainer(Window(height=1), Condition(crowded) & ~answering),
            ConditionalContainer(editor, ~answering),
            ConditionalContainer(answer, answering),
            search,
            CompletionsMenu(max_height=8),
            text(self._status),
            Window(),  # the layout never shrinks, so what is spare goes last
        ]
        return Layout(HSplit(parts), editor)

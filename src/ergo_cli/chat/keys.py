"""What each key does, beyond prompt-toolkit's Emacs bindings."""

from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, has_focus, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from .completion import is_completable

if TYPE_CHECKING:
    from .screen import Screen

KEYS = {
    "Enter": "Send. During a run: steer it",
    "Tab": "Complete a /command or an @file. During a run: queue a follow-up",
    "Alt-Enter, Ctrl-J": "A new line; so does \\ before Enter",
    "Esc": "Interrupt",
    "Up, Ctrl-R": "Recall, or search, what you typed before",
    "Ctrl-G": "Write the message in $VISUAL or $EDITOR",
    "Ctrl-C": "Interrupt, or clear the message; twice: quit",
    "Ctrl-D": "Quit",
}


def bindings(screen: "Screen") -> KeyBindings:
    keys, editor, listener = KeyBindings(), screen.editor, screen.listener
    editing, answering = has_focus(editor), has_focus(screen.answer)

    @keys.add("enter", filter=editing)
    def send(event: KeyPressEvent) -> None:
        chosen = editor.complete_state and editor.complete_state.current_completion
        if chosen and chosen.text.startswith("@"):
            editor.insert_text(" ")
        elif editor.document.char_before_cursor == "\\" and editor.cursor_position:
            editor.delete_before_cursor()
            editor.insert_text("\n")
        elif editor.text.strip():
            listener.submit(screen.take_draft(), follow_up=False)

    @keys.add("tab", filter=editing)
    def complete_or_queue(event: KeyPressEvent) -> None:
        if (state := editor.complete_state) and len(state.completions) == 1:
            editor.apply_completion(state.completions[0])
            editor.insert_text(" ")
        elif state and state.completions:
            editor.complete_next()
        elif listener.busy and editor.text.strip() and not is_completable(editor.document):
            listener.submit(screen.take_draft(), follow_up=True)
        else:
            editor.start_completion(select_first=True)

    @keys.add("c-j", filter=editing)
    @keys.add("escape", "enter", filter=editing)
    def new_line(event: KeyPressEvent) -> None:
        editor.insert_text("\n")

    @keys.add("c-g", filter=editing)
    def edit_outside(event: KeyPressEvent) -> None:
        editor.open_in_editor()

    @keys.add("enter", filter=answering)
    @keys.add("escape", "enter", filter=answering)
    def answer(event: KeyPressEvent) -> None:
        screen.give_answer(screen.answer.text)

    @keys.add("escape", filter=~is_searching)
    def interrupt(event: KeyPressEvent) -> None:
        if editor.complete_state:
            editor.cancel_completion()
        else:
            listener.interrupt()

    @keys.add("c-c", filter=~is_searching)
    def cancel(event: KeyPressEvent) -> None:
        if listener.busy:
            listener.interrupt()
        elif editor.text:
            screen.take_draft()
        elif screen.confirmed("Press Ctrl-C again to quit."):
            listener.quit()

    @keys.add("c-d", filter=Condition(lambda: not screen.focused_text) & ~is_searching)
    def end_input(event: KeyPressEvent) -> None:
        if answering():
            screen.give_answer(None)
        elif not listener.busy or screen.confirmed("Press Ctrl-D again to end the run and quit."):
            listener.quit()

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    return keys

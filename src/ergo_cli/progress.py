"""A sign of life on the terminal, for work that turns out to be long."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ergo_runtime.text import printable

_QUIET_SECONDS = 0.5


@contextmanager
def working(text: str) -> Iterator[None]:
    """Meanwhile, write only to stderr, and ask nothing. No trace of it stays on the screen."""
    if not os.isatty(2) or os.environ.get("TERM") == "dumb":
        yield
        return
    done = threading.Event()
    spinner = threading.Thread(target=_spin, args=(printable(text), done), daemon=True)
    spinner.start()
    try:
        yield
    finally:
        done.set()
        spinner.join()


def _spin(text: str, done: threading.Event) -> None:
    if done.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    if done.is_set():
        return
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    shape = "line" if console.options.ascii_only else "dots"
    with Live(Spinner(shape, Text(text)), console=console, transient=True, redirect_stdout=False):
        console.show_cursor()  # a killed process could not bring it back
        done.wait()

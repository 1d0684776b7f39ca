"""Tidying up after Ergo is killed, by a process that outlives it."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

# Only a shell waits, on a pipe that closes when we die. Python starts only then.
_WAIT = 'while read -r line; do note=$line; done; exec "$@" "$note"'
_CALL = (
    "import importlib, sys; _, path, module, name, *arguments = sys.argv;"
    "sys.path.append(path); getattr(importlib.import_module(module), name)(*arguments)"
)


class Watchdog:
    """Calls `action(argument, the last note)` if this process ends without dismissing it."""

    def __init__(
        self, action: Callable[[str, str], None], argument: str, env: Mapping[str, str]
    ) -> None:
        top = __file__
        for _ in __name__.split("."):
            top = os.path.dirname(top)
        call = [sys.executable, "-IBc", _CALL, top, action.__module__, action.__name__, argument]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, "ergo-watchdog", *call],
            bufsize=0,
            cwd="/",
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def note(self, line: str) -> None:
        with suppress(OSError, ValueError):  # it has been killed or dismissed
            if self._process.stdin:
                self._process.stdin.write(f"{line}\n".encode())

    def dismiss(self) -> None:
        with self._process:
            self._process.kill()

"""Tidying up after Ergo is killed, by a process that outlives it."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

# Only a shell waits, on a pipe that closes when we die. Python starts only then.
_WAIT = 'while read -r line; do note=$line; done; exec "$@" "$note"'
_CALL = (
    "import importlib, sys; _, path, module, name, *arguments = sys.argv;"
    "sys.path += path.split(':'); getattr(importlib.import_module(module), name)(*arguments)"
)


class Watchdog:
    """Calls `action(argument, the last note)` if this process ends without dismissing it."""

    def __init__(self, action: Callable[[str, str], None], argument: str) -> None:
        top = __file__
        for _ in __name__.split("."):
            top = os.path.dirname(top)
        path = ":".join([top, *filter(os.path.isabs, sys.path)])
        call = [sys.executable, "-IBc", _CALL, path, action.__module__, action.__name__, argument]
        if libraries := os.environ.get("LD_LIBRARY_PATH"):  # Python may need it; the shell doesn't
            call = ["/usr/bin/env", f"LD_LIBRARY_PATH={libraries}", *call]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT, "ergo-watchdog", *call],
            bufsize=0,
            cwd="/",
            env={},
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

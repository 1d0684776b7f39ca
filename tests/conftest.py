import os
import signal
import subprocess
import sys

import pytest


def pytest_configure():
    """Children keep ignoring what `nohup` or `&` made us ignore, but don't inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            interrupts = number == signal.SIGINT
            signal.signal(number, signal.default_int_handler if interrupts else lambda *_: None)


class Ergo:
    """Runs the command in a scratch folder, with a scratch home and no keys."""

    def __init__(self, folder):
        self.cwd, self.home = folder / "cwd", folder / "home"
        self.cwd.mkdir()
        self.home.mkdir()
        self.config = self.home / ".pi" / "agent"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.argv = [sys.executable, "-P", "-m", "ergo_cli"]

    def __call__(self, *arguments, cwd=None, env=None, input="", code=0):
        """Asserts the exit code, and that there was no traceback."""
        done = subprocess.run(
            [*self.argv, *map(str, arguments)],
            cwd=cwd or self.cwd,
            env={**self.env, **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done


@pytest.fixture
def ergo(tmp_path):
    return Ergo(tmp_path.resolve())

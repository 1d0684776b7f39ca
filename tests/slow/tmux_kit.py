"""A real terminal for the tests: one tmux server each, on a socket of its own."""

import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager


class Pane:
    def __init__(self, socket, env):
        self._socket, self._env = socket, env

    def tmux(self, *arguments, input=None, check=True):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *map(str, arguments)]
        done = subprocess.run(
            command, env=self._env, input=input, capture_output=True, encoding="utf-8", check=check
        )
        return done.stdout

    @property
    def text(self):
        """With the scrollback."""
        return self.tmux("capture-pane", "-p", "-S", "-").rstrip()

    def wait_for(self, text, count=1):
        deadline = time.monotonic() + 25
        while (shown := self.text).count(text) < count:
            assert time.monotonic() < deadline, f"No {text!r} in:\n{shown}"
            time.sleep(0.05)
        return shown

    def type(self, text, *keys):
        self.tmux("send-keys", "-l", "--", text)
        if keys:
            self.press(*keys)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", "-p")


@contextmanager
def pane(ergo, *arguments, columns=80, lines=24):
    """Runs ergo, and then prints its exit code."""
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        made = Pane(f"{folder}/socket", ergo.env)
        line = f"{shlex.join([*ergo.argv, *map(str, arguments)])}; echo exit=$?; read line"
        made.tmux("new-session", "-d", "-x", columns, "-y", lines, "-c", ergo.cwd, "sh", "-c", line)
        try:
            yield made
        finally:
            made.tmux("kill-server", check=False)

"""Opening a page in the user's browser."""

import subprocess
import sys
from collections.abc import Mapping

from ergo_runtime.tools.environment import child_environment

_DESKTOP = (
    *("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS"),
    *("XDG_CURRENT_DESKTOP", "XDG_DATA_DIRS", "WSL_INTEROP", "VSCODE_IPC_HOOK_CLI"),
)


def open_browser(url: str, env: Mapping[str, str]) -> None:
    """From a process of its own, so that the browser gets no keys and no terminal."""
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        env=child_environment(env, _DESKTOP),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

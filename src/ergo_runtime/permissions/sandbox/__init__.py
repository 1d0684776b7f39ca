"""The sandbox for shell commands: bubblewrap on Linux, Seatbelt on macOS."""

import os
import sys
from collections.abc import Mapping

# A workspace's own folders are often on PATH, and a command could plant a program there.
_SYSTEM = ("/usr/", "/bin/", "/nix/store/")


def available(env: Mapping[str, str]) -> bool:
    """Whether commands can be confined here. The first call tries it."""
    if not (found := program(env)):
        return False
    from .probe import works

    return works(found)


def program(env: Mapping[str, str]) -> str | None:
    """The one on PATH, if it belongs to the system."""
    name = {"linux": "bwrap", "darwin": "sandbox-exec"}.get(sys.platform)
    for folder in filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep)):
        found = name and os.access(path := os.path.join(folder, name), os.X_OK)
        if found and (real := os.path.realpath(path)).startswith(_SYSTEM):
            return real
    return None

"""Installs other people's MCP programs, once, under .cache."""

import fcntl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

CACHE = Path(__file__).parents[2] / ".cache"
# The 0.1 releases have no scenario for the 2026-07-28 protocol.
CONFORMANCE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"


@contextmanager
def _turn_in(folder):
    """Gives whether there is still something to install."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "installing").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # tests may run in parallel
        yield not (folder / "ready").exists()
        (folder / "ready").touch()


def npm_installed(package):
    """The `node_modules` that has NAME@VERSION."""
    folder = CACHE / "node" / package.lstrip("@").replace("/", "-")
    with _turn_in(folder) as missing:
        if missing:
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
            command = ["npm", "install", "--prefix", folder, *options, package]
            subprocess.run(command, check=True, timeout=300)
    return folder / "node_modules"


@pytest.fixture(name="conformance", scope="session")
def conformance_fixture():
    """The official suite's program. It needs Node 22."""
    return npm_installed(CONFORMANCE) / ".bin/conformance"


@pytest.fixture(name="old_sdk_python", scope="session")
def old_sdk_python_fixture():
    """A Python that has the 1.x SDK."""
    folder = CACHE / "python/mcp-1.30.0"
    with _turn_in(folder) as missing:
        if missing:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            command = [folder / "bin/pip", "install", "--quiet", "mcp==1.30.0"]
            subprocess.run(command, check=True, timeout=300)
    return folder / "bin/python"

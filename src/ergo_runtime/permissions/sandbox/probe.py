"""Trying the sandbox, which may be installed and yet forbidden."""

import subprocess
from functools import cache


@cache
def works(program: str) -> bool:
    argv = [program, "--unshare-all", "--ro-bind", "/", "/", "/bin/sh", "-c", ":"]
    return subprocess.run(argv, env={}, capture_output=True, check=False).returncode == 0

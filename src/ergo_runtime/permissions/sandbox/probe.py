"""Trying the sandbox, which may be installed and yet forbidden, or not hold."""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from .launch import launcher
from .places import toolchains
from .plan import Plan

_TRIAL = """
echo done > allowed
echo changed > ../shown/file; echo changed > ../new; echo changed > folder/locked
ln folder/locked alias && echo changed > alias
mv folder moved
cat hidden ../unseen
"""


@cache
def works(program: str) -> bool:
    try:
        with tempfile.TemporaryDirectory(prefix="ergo-sandbox-") as scratch:
            return _holds(program, Path(scratch).resolve())
    except (OSError, subprocess.SubprocessError):
        return False


def _holds(program: str, scratch: Path) -> bool:
    root = scratch / "workspace"
    files = [scratch / "shown/file", scratch / "unseen", root / "folder/locked", root / "hidden"]
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("untouched")
    plan = Plan(str(root), locked={str(files[2])}, hidden={str(files[3])})
    for place in (*toolchains({}), str(scratch / "shown")):
        plan.show(place)
    search = {"PATH": f"{os.defpath}:/run/current-system/sw/bin"}
    argv, env = launcher(program, plan, str(scratch), search)
    trial = subprocess.run(
        [*argv, "/bin/sh", "-c", _TRIAL],
        cwd=root,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=10,
        check=False,
    )
    return (
        (root / "allowed").exists()
        and not (scratch / "new").exists()
        and all(path.read_text() == "untouched" for path in files)
        and b"untouched" not in trial.stdout
    )

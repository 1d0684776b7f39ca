"""`python -m tests.guards [ID...]`: runs `removing.py` in a copy of the repository."""

import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from .table import REPOSITORY

with tempfile.TemporaryDirectory(prefix="guards-") as folder:
    copy = Path(folder).resolve()
    for name in ("src", "tests", "templates"):
        shutil.copytree(REPOSITORY / name, copy / name)
    shutil.copy(REPOSITORY / "pyproject.toml", copy)
    # With an interpreter of its own, a child finds the copy whatever its environment.
    venv.create(environment := copy / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (packages / "copy.pth").write_text("\n".join([str(copy / "src"), *site.getsitepackages()]))
    argv = [environment / "bin/python", "-m", "tests.guards.removing", *sys.argv[1:]]
    sys.exit(subprocess.run(argv, cwd=copy, stdin=subprocess.DEVNULL).returncode)

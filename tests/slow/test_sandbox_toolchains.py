"""Real toolchains in the sandbox. Unlike the quick tests, these fail if there is none."""

import os
import subprocess
import sys

from ergo_runtime.permissions.sandbox import available

from ..core.sandbox_kit import confined
from ..core.tool_kit import plant


def test_this_machine_has_a_sandbox():
    assert available(os.environ), "Install bubblewrap, and allow it user namespaces."


def test_pytest_make_and_npm_work(tmp_path):
    workspace = tmp_path / "app"
    files = {
        "test_a.py": "import requests\ndef test_a(tmp_path): (tmp_path / 'a').touch()\n"
        "def test_b(): assert 'BEGIN CERTIFICATE' in open(requests.utils.certs.where()).read()\n",
        "main.c": '#include <stdio.h>\nint main(void) { puts("built"); }\n',
        "package.json": '{"scripts": {"test": "node -p 6*7"}}',
        ".npmrc": "fund=false\n",
    }
    plant(workspace, files)
    subprocess.run([sys.executable, "-m", "venv", workspace / ".venv"], check=True)
    subprocess.run([workspace / ".venv/bin/pip", "install", "-q", "pytest", "requests"], check=True)
    commands = {".venv/bin/pytest -q": "2 passed", "make main && ./main": "built", "npm test": "42"}
    results = confined(tmp_path / "root", *commands, cwd=workspace)
    for result, expected in zip(results, commands.values(), strict=True):
        assert expected in result.text and not result.is_error, result.text

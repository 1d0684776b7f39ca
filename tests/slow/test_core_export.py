"""The release's own script: our wheel, the export from it, and that export's tests."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from ergo_cli.core_export import export_core
from ergo_cli.core_parts import PARTS
from ergo_runtime import __version__

from ..cli.test_package import contents

REPOSITORY = Path(__file__).parents[2]


def build_release(tag, output):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "PYTHONPATH"))}
    return subprocess.run(
        ["bash", ".github/scripts/build_release.sh", tag, output],
        cwd=REPOSITORY,
        env={**env, "PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
    )


def test_a_tag_that_is_not_the_version_is_refused(tmp_path):
    done = build_release("v999.0.0", tmp_path / "release")
    assert done.returncode == 2 and f"tag v{__version__}" in done.stdout
    assert not (tmp_path / "release").exists()


def test_the_wheel_exports_a_core_that_passes_its_tests_in_a_clean_venv(tmp_path):
    release = tmp_path / "release"
    export_core(tmp_path / "from-checkout", tuple(PARTS))
    done = build_release(f"v{__version__}", release)
    wheels = [f"ergo_{name}-{__version__}-py3-none-any.whl" for name in ("agent", "core")]
    assert sorted(path.name for path in release.glob("wheels/*")) == wheels, done.stdout
    with zipfile.ZipFile(release / "wheels" / wheels[1]) as wheel:
        tops = {name.partition("/")[0] for name in wheel.namelist()}
        assert "ergo_runtime/py.typed" in wheel.namelist()
    with zipfile.ZipFile(release / "wheels" / wheels[0]) as wheel:
        assert {"ergo_agent/py.typed", "ergo_runtime/py.typed"} <= set(wheel.namelist())
    assert tops == {"ergo_runtime", f"ergo_core-{__version__}.dist-info"}
    assert contents(release / "core") == contents(tmp_path / "from-checkout")
    assert done.returncode == 0 and re.search(r"\d+ passed", done.stdout), done.stdout

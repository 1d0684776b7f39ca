"""What strangers install: the sdist and the wheel, by pipx and by uv, in an empty home."""

import ast
import os
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path
from shutil import copy

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..cli.test_package import write

REPOSITORY = Path(__file__).parents[2]
STRAYS = ("keys.env", ".cache/a", ".venv/a", "console/node_modules/a", "tests/core/__pycache__/a")


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tracked():
    names = run("git", "ls-files", "-z", cwd=REPOSITORY).split("\0")
    return {name for name in names if (REPOSITORY / name).is_file()}


@pytest.fixture(scope="module")
def built(tmp_path_factory, tracked):
    """From a checkout that has been worked in. The wheel is built from the sdist."""
    checkout = tmp_path_factory.mktemp("checkout")
    for name in tracked:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        copy(REPOSITORY / name, checkout / name)
    for name in STRAYS:
        write(checkout / name, "Not for others.")
    run(sys.executable, "-m", "build", cwd=checkout)
    return {path.suffix: path for path in (checkout / "dist").iterdir()}


def test_they_hold_the_sources_and_nothing_else(built, tracked, tmp_path):
    run(sys.executable, "-m", "twine", "check", "--strict", *built.values(), cwd=tmp_path)
    with tarfile.open(built[".gz"]) as sdist:
        assert {name.partition("/")[2] for name in sdist.getnames()} == tracked | {"PKG-INFO"}
    with zipfile.ZipFile(built[".whl"]) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    code = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    data = {name for name in tracked if name.startswith(("templates/", "tests/core/"))}
    assert held == code | {f"ergo_cli/_data/{name}" for name in data}


def test_every_library_that_the_source_imports_is_declared():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    stated = project["dependencies"] + extras["otlp"] + extras["otel"] + extras["service"]
    declared = {canonicalize_name(Requirement(each).name) for each in stated}
    imported = set()
    for path in REPOSITORY.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    # Only pytest loads the plug-in, and only type checkers follow typing_extensions.
    imported -= {"pytest", "typing_extensions", *sys.stdlib_module_names}
    owners = metadata.packages_distributions()
    for module in imported - {path.name for path in REPOSITORY.glob("src/*")}:
        assert declared & set(map(canonicalize_name, owners[module])), module


@pytest.mark.parametrize(
    ("installer", "kind", "extra"), [("pipx", ".gz", ""), ("uv tool", ".whl", "[service]")]
)
def test_the_installed_command_works(built, tmp_path, installer, kind, extra):
    ours = ("XDG_", "PIPX_", "UV_TOOL", "PYTEST_", "PYTHONPATH", "ERGO_", "AGENT_", "PI_")
    env = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    env["HOME"] = str(tmp_path)
    install = (*installer.split(), "install", "--python", sys.executable, f"{built[kind]}{extra}")
    run(sys.executable, "-m", *install, cwd=tmp_path, env=env)

    ergo = tmp_path / ".local/bin/ergo"
    assert "withheld" in run(ergo, "demo", cwd=tmp_path, env=env)
    run(ergo, "new", "my-agent", "--role", "meta", cwd=tmp_path, env=env)
    assert "passed" in run(ergo, "test", cwd=tmp_path / "my-agent", env=env)
    serve = [ergo, "serve", "--port", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(serve, cwd=tmp_path, env=env, **output) as service:
        try:
            if not extra:
                assert "`service` extra" in service.stdout.read()
                return
            found = (re.search(r"Serving at (http://[\d.:]+)", line) for line in service.stdout)
            assert "<script" in httpx2.get(next(filter(None, found))[1], trust_env=False).text
        finally:
            service.terminate()

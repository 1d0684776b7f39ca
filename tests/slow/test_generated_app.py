"""Generated apps, made by an installed Ergo, then moved and installed with pip on their own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ..cli.models import Server, calls, says

REPOSITORY = Path(__file__).parents[2]
AWKWARD = "Say \"hi\": {{ 7*7 }} \\n 'é' 🎉\nsecond: line"
METADATA = (
    "import importlib.metadata as m, json; "
    "print(json.dumps({d.name.lower(): d.metadata.json for d in m.distributions()}))"
)


def run(*argv, cwd=None, env=None):
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, argv)),
        cwd=cwd,
        env={**inherited, "PIP_DISABLE_PIP_VERSION_CHECK": "1", **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ask(script, replies, cwd):
    """Gives the script's answer, and the messages of its last request."""
    with Server() as server:
        server.will(*replies)
        env = {"ERGO_MODEL": "openai-chat/m", "ERGO_BASE_URL": server.url}
        return run(script, "Go.", cwd=cwd, env=env), server.requests[-1].body["messages"]


def install(venv, *what, cwd=None):
    """Gives the folder with the programs of a new virtual environment."""
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", *what, cwd=cwd)
    return venv / "bin"


def build_wheel(project, folder):
    run(sys.executable, "-m", "build", "--outdir", folder, project)  # by way of the sdist
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed_ergo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ergo")
    return install(folder / "venv", build_wheel(REPOSITORY, folder / "dist")) / "ergo"


@pytest.mark.parametrize(
    ("role", "name", "license", "delegations"),
    [
        ("meta", "my-agent", "MIT", []),
        ("sub", "yarl", AWKWARD, ["finder"]),
        ("main", "3D.Tutor", "Proprietary", ["investigator", "checker"]),
    ],
    ids=["meta", "sub", "main"],
)
def test_a_moved_app_installs_and_answers(
    installed_ergo, tmp_path, role, name, license, delegations
):
    choices = ["--role", role, "--description", AWKWARD, "--license", license]
    run(installed_ergo, "new", name, *choices, cwd=tmp_path)
    app = (tmp_path / name).rename(tmp_path / "moved here")
    assert (app / ".gitignore").is_file()
    run("actionlint", app / ".github/workflows/test.yml")
    run(installed_ergo, "test", cwd=app)
    programs = install(tmp_path / "venv", ".[test]", cwd=app)
    assert "agent.ergo.yaml" in run(programs / "pytest", cwd=app)
    shutil.rmtree(app)

    installed = json.loads(run(programs / "python", "-c", METADATA))
    assert not {"ergo-agent", "ergo-core", "typer", "copier"} & set(installed)
    metadata = next(fields for key, fields in installed.items() if key.startswith(name.lower()))
    assert metadata["summary"].split() == AWKWARD.split()
    assert (metadata.get("license_expression") or metadata["license"]).split() == license.split()

    replies = [
        calls("get_weather", city="Paris"),
        *(calls("subagent", agent=agent, task="Look.") for agent in delegations),
        *(says(f"Report of {agent}.") for agent in reversed(delegations)),
        says("Sunny."),
    ]
    answer, messages = ask(programs / name, replies, tmp_path)
    assert answer == "Sunny.\n"
    results = [m["content"] for m in messages if m["role"] == "tool"]
    assert "sunny in Paris" in results[0]
    assert results[1:] == [f"Report of {agent}." for agent in delegations[:1]]


def test_an_editable_app_can_depend_on_the_exported_core(installed_ergo, tmp_path):
    run(installed_ergo, "export-core", "--with", "cases", "-output", tmp_path / "core")
    wheel = build_wheel(tmp_path / "core", tmp_path / "dist")
    run(installed_ergo, "new", "app", "--core", f"ergo-core @ {wheel.as_uri()}", cwd=tmp_path)
    app = tmp_path / "app"
    assert not (app / "src/app/_core").exists()
    programs = install(tmp_path / "venv", "-e", ".[test]", cwd=app)
    run(programs / "pytest", cwd=app)
    assert "agent.ergo.yaml" in run(programs / "pytest", "-o", "addopts=", cwd=app)  # entry point
    with (app / "resources/agents/app.md").open("a") as profile:
        profile.write("\nEdited after the install.\n")
    answer, messages = ask(programs / "app", [says("Hello.")], tmp_path)
    assert answer == "Hello.\n" and "Edited after the install." in messages[0]["content"]


def test_ergos_entry_point_has_pytest_run_a_packages_cases(installed_ergo, tmp_path):
    run(installed_ergo.with_name("pip"), "install", "pytest")
    run(installed_ergo, "new", "pack", "--package-only", cwd=tmp_path)
    report = run(installed_ergo.with_name("pytest"), "-W", "error", cwd=tmp_path / "pack")
    assert "agent.ergo.yaml ......" in report

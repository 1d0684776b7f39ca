import json
import shutil
import subprocess
from pathlib import Path

import pytest

from ..core.kit import play, write_agent
from .test_package import manifest_of, write

SAMPLE = Path(__file__).parent / "samples" / "package-v1"


@pytest.fixture
def package(ergo):
    return Path(shutil.copytree(SAMPLE, ergo.cwd / "p"))


def faults(ergo, source):
    result = json.loads(ergo("verify", source, "--json", code=1).stdout)
    return {(fault["kind"], fault["path"]) for fault in result["faults"]}


def spoil(folder):
    write(folder / "skills/tally/SKILL.md", "Changed.")
    (folder / "prompts/templates/hello.md").unlink()
    write(folder / "skills/tally/.run.sh", "true")
    return {
        ("changed", "skills/tally/SKILL.md"),
        ("missing", "prompts/templates/hello.md"),
        ("added", "skills/tally/.run.sh"),
    }


def test_a_package_of_format_1_verifies_and_runs(ergo):
    assert ergo("verify", SAMPLE).stdout.startswith("greeter@1.0.0: all 7 files match")
    assert play(SAMPLE, ["Hello."], agent="greeter").result.text == "Hello."


def test_each_changed_missing_and_added_file_is_named(ergo, package):
    expected = spoil(package)
    assert faults(ergo, package) == expected
    lines = ergo("verify", "p", code=1).stdout.splitlines()[:-1]
    assert {tuple(line.partition(":")[0].split()) for line in lines} == expected
    (package / "agents/link.md").symlink_to("counter.md")
    assert faults(ergo, package) == expected | {("invalid", "agents/link.md")}


def test_a_lost_manifest_fails(ergo, package):
    (package / "package.json").unlink()
    assert faults(ergo, package) == {("invalid", "package.json")}


def test_a_clone_an_archive_and_a_repository_verify(ergo, package):
    archive = shutil.make_archive(ergo.cwd / "p", "gztar", ergo.cwd, "p")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "One"]):
        subprocess.run([*git, *command], cwd=package, env=ergo.env, check=True, capture_output=True)
    assert "Not checked: .git" in ergo("verify", package).stdout
    assert "7 files match" in ergo("verify", archive).stdout
    assert "7 files match" in ergo("verify", f"git:{package.as_uri()}").stdout
    write(package / "skills/.git/SKILL.md", "")
    assert faults(ergo, package) == {("added", "skills/.git/SKILL.md")}


def test_a_package_without_hashes_is_never_called_verified(ergo, package):
    manifest = manifest_of(package)
    del manifest["ergo"]["integrity"], manifest["ergo"]["formatVersion"]
    write(package / "package.json", json.dumps(manifest))
    assert "is NOT verified" in ergo("verify", package, code=1).stdout
    result = ergo("verify", package, "--allow-unhashed", "--json")
    assert json.loads(result.stdout)["status"] == "unhashed"
    write_agent(package, "counter", role="meta", tools="bash")
    assert faults(ergo, package) == {("invalid", "package.json")}


def test_an_installed_package_is_held_to_the_lock(ergo, package):
    ergo("install", package, "--yes")
    assert "match the lock file" in ergo("verify", "greeter").stdout
    assert "no change" in ergo("diff", "greeter", package).stdout
    expected = spoil(next((ergo.config / "ergo/packages").glob("*/skills")).parent)
    assert faults(ergo, "greeter") == expected


def test_what_is_no_package_exits_2(ergo):
    write_agent(ergo.cwd / "root", "a")
    assert "not an Agent Package" in ergo("verify", "root", code=2).stderr
    assert "gone" in ergo("verify", "gone", code=2).stderr
